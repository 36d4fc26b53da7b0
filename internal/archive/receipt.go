package archive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"event-exporter/event"
)

// formatVersion changes when an older release would misread the archive.
const formatVersion = 1

var errDamaged = errors.New("its content does not match its checksum")

// A receipt says that every version written to the cluster between From and Through is accounted for:
// it is in an object of this or an earlier receipt, or the filter left it out, or a gap or GivenUp admits its loss.
type receipt struct {
	Format int `json:"format"`
	// Installation names the exporter and its sink. The first receipts of this format lack it.
	Installation string `json:"installation,omitempty"`
	// Previous is empty in the first receipt of a chain. After a crash, two receipts can have the same Previous.
	Previous receiptName `json:"previous,omitempty"`
	// The times are zero if the records did not come from a watch, as in a replay.
	From    time.Time `json:"from,omitzero"`
	Through time.Time `json:"through,omitzero"`
	// Objects names those that were written since the previous receipt.
	Objects []string    `json:"objects,omitempty"`
	Filter  []string    `json:"filter,omitempty"`
	Gaps    []event.Gap `json:"gaps,omitempty"`
	GivenUp int         `json:"givenUp,omitempty"`
}

// LacksReceipt reports whether the receipt that a checkpoint names is surely not among a cluster's.
func (a *Archive) LacksReceipt(ctx context.Context, cluster, mark string) bool {
	name := receiptName(mark)
	if name.written().IsZero() {
		return false
	}
	_, err := a.store.Get(ctx, name.path(cluster))
	return errors.Is(err, fs.ErrNotExist)
}

func (a *Archive) readReceipt(ctx context.Context, cluster string, name receiptName) (receipt, error) {
	content, err := a.getWhole(ctx, name.path(cluster), smallBytes)
	if err != nil {
		return receipt{}, err
	}
	return decodeReceipt(name, content)
}

func decodeReceipt(name receiptName, content []byte) (receipt, error) {
	if newReceiptName(name.written(), content) != name {
		return receipt{}, errDamaged
	}
	// A newer format need not fit these types, so the version is looked at before the error.
	var r receipt
	err := json.Unmarshal(content, &r)
	if r.Format > formatVersion {
		return receipt{}, fmt.Errorf("a newer release wrote this archive, in format %d, and this one reads up to %d; use that release", r.Format, formatVersion)
	}
	return r, err
}
