package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"event-exporter/event"
	"event-exporter/internal/cli/output"
	"event-exporter/internal/cli/search"
	"event-exporter/internal/enrich"
	"event-exporter/internal/setting"
)

const silenceTimeout = 30 * time.Second

// A silence is what the command has set. Until is zero once it is ended.
type silence struct {
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name"`
	Until     time.Time `json:"until,omitzero"`
}

type silenceCommand struct {
	*command
	silence
	duration time.Duration
	end      bool
}

func (p *Program) silenceCommand() *cobra.Command {
	c := &silenceCommand{command: p.newTool(&cobra.Command{
		Use:   "silence [KIND/NAME]",
		Short: "Keep a workload's, node's or namespace's Events from chat and alerts for a time",
		Long: `Keep a workload's, node's or namespace's Events from chat and alerts for a time.

It sets the annotation ` + event.SilenceAnnotation + `, and needs only the right to
patch that object. Without KIND/NAME it silences the namespace of -n. Stores and
archives still get everything, and every sink still hears of a gap.`,
		Example: `  exporter silence deploy/checkout -n shop --for 2h
  exporter silence node/worker-3 --for 30m
  exporter silence -n shop --end`,
	})}
	c.Args = cobra.MatchAll(cobra.MaximumNArgs(1), c.parseTarget)
	flags := c.Flags()
	_ = flags.MarkHidden("config") // it is taken, as by every command, but not needed
	flags.StringVarP(&c.Namespace, "namespace", "n", "", "the `namespace`; for a workload, by default the context's")
	c.complete("namespace", c.namespaceNames)
	flags.Func("for", "how long the silence lasts: a `duration` such as 30m, 2h or 1d", func(text string) (err error) {
		if c.duration, err = setting.ParseDuration(text); err != nil || c.duration < time.Second {
			return errors.New("want a duration of at least 1s with its unit, such as 30m or 2h")
		}
		return nil
	})
	flags.BoolVar(&c.end, "end", false, "end the silence now")
	c.MarkFlagsOneRequired("for", "end")
	c.MarkFlagsMutuallyExclusive("for", "end")
	c.RunE = c.run
	return c.Command
}

func (c *silenceCommand) parseTarget(_ *cobra.Command, args []string) error {
	if len(args) == 0 && c.Namespace == "" {
		return errors.New("name what to silence: KIND/NAME, or a whole namespace with -n")
	}
	object, err := search.ParseObject(cmp.Or(strings.Join(args, ""), "namespace/"+c.Namespace))
	if err != nil {
		return err
	}
	kinds := append(slices.Clone(enrich.SilencedKinds), "Namespace")
	i := slices.IndexFunc(kinds, object.IsKind)
	if i < 0 {
		return fmt.Errorf("cannot silence %s; name its workload, node or namespace. The kinds are %s", args[0], strings.ToLower(strings.Join(kinds, ", ")))
	}
	c.Kind, c.Name = kinds[i], object.Name()
	return nil
}

func (c *silenceCommand) run(*cobra.Command, []string) error {
	cluster, api, err := c.newKubeClient()
	if err != nil {
		return err
	}
	if c.Namespace = cmp.Or(c.Namespace, cluster.Namespace); c.Kind == "Node" || c.Kind == "Namespace" {
		c.Namespace = ""
	}
	path, err := enrich.PathOf(c.Kind, c.Namespace, c.Name)
	if err != nil {
		return usageError{err}
	}
	ctx, cancel := context.WithTimeout(c.Context(), silenceTimeout)
	defer cancel()
	var value *time.Time
	if !c.end {
		// The exporter goes by the API server's clock, which any answer tells.
		_ = api.Core.Get().AbsPath("/version").SetHeader("Accept", "application/json").MaxRetries(0).Do(ctx)
		c.Until = api.Clock.Latest().Add(c.duration).Truncate(time.Second)
		value = &c.Until
	}
	patch, err := json.Marshal(map[string]map[string]map[string]*time.Time{"metadata": {"annotations": {event.SilenceAnnotation: value}}})
	if err == nil {
		err = api.Core.Patch(types.MergePatchType).AbsPath(path).SetHeader("Accept", "application/json").Body(patch).Do(ctx).Error()
	}
	switch {
	case apierrors.IsNotFound(err):
		return fmt.Errorf("there is no %s; check the name, -n and --context", c.object())
	case apierrors.IsForbidden(err):
		return fmt.Errorf("cannot annotate %s: %w; ask for the verb patch on it", c.object(), err)
	case err != nil:
		return fmt.Errorf("cannot annotate %s: %w", c.object(), err)
	}
	return c.printReport(c.program.Stdout, c.silence)
}

func (s silence) object() string {
	if s.Namespace == "" {
		return output.ObjectName(s.Kind, s.Name)
	}
	return output.ObjectName(s.Kind, s.Name) + " in " + s.Namespace
}

// Print writes the result for a person.
func (s silence) Print(out *output.Printer) {
	if s.Until.IsZero() {
		out.Linef("%s is no longer silenced.", s.object())
	} else {
		out.Linef("%s is silenced until %s.", s.object(), s.Until.Format(time.RFC3339))
	}
}
