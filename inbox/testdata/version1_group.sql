INSERT INTO seenlog_inbox VALUES ('booking', 'group1:payments:eu', '', now() + interval '1 hour');
