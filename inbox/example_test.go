package inbox_test

import (
	"context"
	"database/sql"
	"log"

	"github.com/seenlog/seenlog/inbox"
)

func ExampleInbox_Do() {
	ctx := context.Background()
	db, err := sql.Open("pgx", "postgres://localhost/bank") // with github.com/jackc/pgx/v5/stdlib imported
	if err != nil {
		log.Fatal(err)
	}
	in, err := inbox.Open(ctx, db, inbox.Config{Scope: "booking"})
	if err != nil {
		log.Fatal(err)
	}
	defer in.Close()

	booked, err := in.Do(ctx, "payment-1", func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "UPDATE accounts SET cents = cents + $1 WHERE id = $2", 1990, 7)
		return err
	})
	log.Println(booked, err)
}
