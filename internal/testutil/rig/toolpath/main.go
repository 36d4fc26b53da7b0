// Command toolpath finds or installs the programs it is given, and prints
// their folders as a value for PATH.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"event-exporter/internal/testutil/rig"
)

func main() {
	rig.Main(func(t rig.TB) {
		var dirs []string
		for _, name := range os.Args[1:] {
			if dir := filepath.Dir(rig.Tool(t, name)); !slices.Contains(dirs, dir) {
				dirs = append(dirs, dir)
			}
		}
		fmt.Println(strings.Join(dirs, string(os.PathListSeparator)))
	})
}
