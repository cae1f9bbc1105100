package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/seenlog/seenlog/internal/lines"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/internal/relay"
)

// ExportRelay writes the window of an exactly-once relay. The directory must be empty.
func ExportRelay(ctx context.Context, tool *relay.Tool, topic, dir string, out io.Writer) (done Exported, err error) {
	file := newEncoder(out)
	if err := file.begin(firstLine{Version: relayVersion, Topic: topic, Exported: time.Now(), Rule: tool.Settings().Rule}); err != nil {
		return done, err
	}
	err = tool.List(ctx, dir, func(held relay.Held) error {
		if held.Uncommitted {
			done.Uncommitted++
			return nil
		}
		return file.write(entry{fingerprint: &held.ID, added: held.Added, payloadDigest: held.Digest})
	})
	if err != nil {
		return done, err
	}
	done.IDs = file.ids
	return done, file.end()
}

// ImportRelay is Import for an exactly-once relay. The lines may have the given scope, which they lose. The directory must be empty.
func ImportRelay(ctx context.Context, tool *relay.Tool, dir, scope string, inputs []lines.Input) (Imported, error) {
	seeder, err := tool.NewSeeder(dir)
	if err != nil {
		return Imported{}, err
	}
	admit := func(e entry) error { return admitToRelay(e, tool.Settings().Rule, scope) }
	err = eachEntry(ctx, inputs, scope, admit, func(e entry) error {
		if !e.hasID() {
			return nil
		}
		return seeder.Add(ctx, fingerprintOf(e), e.added, digestOf(e))
	})
	if mayFlush(err) {
		err = errors.Join(err, seeder.Flush(ctx))
	}
	return Imported{Added: seeder.Added, Present: seeder.Present, Expired: seeder.Expired}, errors.Join(err, seeder.Close())
}

func admitToRelay(e entry, rule, scope string) error {
	if e.isFromRelayExport() && e.export.Rule != rule {
		return fmt.Errorf("the export's IDs were read from %#.200q, and this relay reads %#q, so duplicates could pass and new events be dropped; "+
			"run --prepare for a new --topic with the ID flags of the relay that was exported, and import into that", e.export.Rule, rule)
	}
	if its, _, _ := record.Unscoped(e.stored); its != "" && its != scope {
		return fmt.Errorf("its scope is %q, and a relay has none; give --scope to both export and import, so that no other scope's IDs are dropped", its)
	}
	return nil
}

// fingerprintOf gives the same as a relay that reads the ID, also if a repository had to hash that.
func fingerprintOf(e entry) record.Fingerprint {
	if e.fingerprint != nil {
		return *e.fingerprint
	}
	_, id, hashed := record.Unscoped(e.stored)
	if hashed {
		id = record.HashedPrefix + id
	}
	return record.FingerprintNamed(id)
}

// digestOf also takes a repository's, which has the same hash of the payload where the key alone is the ID.
func digestOf(e entry) uint32 {
	if digest := e.attachment.Digest; digest.IsSet() {
		return digest.ForClaim()
	}
	return e.payloadDigest
}
