-- A stop from 2026-03-01 09:00 UTC until an hour ago.
INSERT INTO seenlog_inbox VALUES ('booking', 'stop1:1772355600000000', '', now() - interval '1 hour');
