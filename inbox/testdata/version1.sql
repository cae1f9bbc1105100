CREATE TABLE "seenlog_inbox" (
    scope      text        NOT NULL,
    id_sha256  bytea       NOT NULL,
    id         bytea       NOT NULL,
    claimed_at timestamptz NOT NULL,
    PRIMARY KEY (scope, id_sha256)
);
CREATE INDEX ON "seenlog_inbox" (scope, claimed_at);
COMMENT ON TABLE "seenlog_inbox" IS 'seenlog inbox, version 1';
