package cli

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

// pluginName returns what a user types to have kubectl run the program at path, such as "kubectl event-exporter".
func pluginName(path string) (string, bool) {
	name, ok := strings.CutPrefix(filepath.Base(path), "kubectl-")
	return "kubectl " + strings.NewReplacer("-", " ", "_", "-").Replace(name), ok
}

// ownName finds the program in an example, at the start of a line or a pipe. After "kubectl exec", it is the pod's.
var ownName = regexp.MustCompile(`(?m)(^ *|\| )exporter `)

// showAsPlugin makes the help show the plugin's name.
func showAsPlugin(root *cobra.Command, name string) {
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: name}
	for _, command := range append(root.Commands(), root) {
		command.Example = ownName.ReplaceAllString(command.Example, "${1}"+name+" ")
	}
}
