package history

import (
	"context"
	"errors"
)

// A Grouping names the fields that occurrences are counted by.
type Grouping []string

func (q *inquiry) writeGroups(context.Context, Source) error { return errors.ErrUnsupported }
