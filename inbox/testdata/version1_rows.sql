INSERT INTO seenlog_inbox VALUES
    ('booking', '\x6be2017a666d2920deb181b0ef6a62075586d498e7da35af2c4b45ffff69f847', 'payment-1', now()),
    ('booking', '\x06eb7d6a69ee19e5fbdf749018d3d2abfa04bcbd1365db312eb86dc7169389b8', '\x00ff', now());
