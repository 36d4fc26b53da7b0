package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"event-exporter/internal/cli/mcp"
)

// An mcpCommand answers each question by running history, with the flags that it has fixed and those that the question gives.
type mcpCommand struct {
	*command
	from, namespaces  []string
	endpoint, cluster string
	// oneAtATime keeps the memory of several questions from adding up.
	oneAtATime sync.Mutex
}

func (p *Program) mcpCommand() *cobra.Command {
	c := &mcpCommand{command: p.newCommand(&cobra.Command{
		Use:   "mcp",
		Short: "Serve history to an agent, over standard input and output",
		Long: `Serve history to an agent, over standard input and output, with the Model Context Protocol.

It has the read-only tools summary, events and counts. The flags fix the source as
for history, and no question can reach beyond them.`,
		Example: `  exporter mcp --from s3://bucket/events --cluster prod-eu -n shop
  kubectl exec -i deploy/event-exporter -- exporter mcp`,
		ValidArgsFunction: cobra.NoFileCompletions,
	})}
	c.addClusterFlags()
	c.Flags().StringArrayVar(&c.from, "from", nil, "the `place` to read: an archive's URL or folder, a spool's folder, or files of Events")
	c.addEndpointFlag(&c.endpoint)
	c.Flags().StringSliceVarP(&c.namespaces, "namespace", "n", nil, "answer only about these `namespaces`")
	c.Flags().StringVar(&c.cluster, "cluster", "", "answer only about the cluster with this `name`")
	c.RunE = func(*cobra.Command, []string) error {
		if slices.Contains(c.from, "-") {
			return usageError{errors.New("standard input carries the protocol; give --from a file")}
		}
		if (c.Flags().Changed("namespace") && strings.Join(c.namespaces, "") == "") || (c.Flags().Changed("cluster") && c.cluster == "") {
			return usageError{errors.New("-n or --cluster is empty, and would limit nothing; give it a value, or leave it out")}
		}
		// A source that cannot be opened must fail now, where a person sees it.
		history, _, err := c.prepare(c.Context(), mcp.Question{})
		if err == nil {
			_, err = history.openSource()
		}
		if err != nil {
			return err
		}
		if c.namespaces == nil && c.from == nil {
			c.namespaces = history.configured
		}
		return mcp.Serve(c.Context(), p.Stdin, p.Stdout, p.Version, c.answer)
	}
	return c.Command
}

// prepare returns the history command for a question, and where it will write.
func (c *mcpCommand) prepare(ctx context.Context, q mcp.Question) (*historyCommand, *strings.Builder, error) {
	if q.Namespace != "" && len(c.namespaces) > 0 && !slices.Contains(c.namespaces, q.Namespace) {
		return nil, nil, fmt.Errorf("this server answers only about the namespaces %s", strings.Join(c.namespaces, ", "))
	}
	if q.Cluster != "" && c.cluster != "" && q.Cluster != c.cluster {
		return nil, nil, fmt.Errorf("this server answers only about the cluster %s", c.cluster)
	}
	text := new(strings.Builder)
	program := *c.program
	program.Stdin, program.Stdout, program.Stderr = nil, text, io.Discard
	h := program.newHistoryCommand()
	h.SetContext(ctx)
	h.configPath, h.kubeconfig, h.kubeContext, h.from, h.endpoint = c.configPath, c.kubeconfig, c.kubeContext, c.from, c.endpoint
	for _, flag := range [][2]string{
		{"namespace", cmp.Or(q.Namespace, strings.Join(c.namespaces, ","))}, {"cluster", cmp.Or(q.Cluster, c.cluster)}, {"group-by", q.GroupBy},
		{"since", q.Since}, {"until", q.Until}, {"type", q.Type}, {"reason", q.Reason}, {"message", q.Message},
	} {
		if flag[1] != "" {
			if err := h.Flags().Set(flag[0], flag[1]); err != nil {
				return nil, nil, err
			}
		}
	}
	h.format, h.color, h.answerBytes = q.Tool, "never", q.Bytes
	if q.Object != "" {
		h.object = q.Object
	}
	return h, text, h.completeQuery(nil, nil)
}

func (c *mcpCommand) answer(ctx context.Context, q mcp.Question) (string, error) {
	c.oneAtATime.Lock()
	defer c.oneAtATime.Unlock()
	h, text, err := c.prepare(ctx, q)
	if err != nil {
		return "", err
	}
	if err := h.run(nil, nil); text.Len() == 0 {
		return "", err
	}
	return text.String(), nil // it tells of any damage itself
}
