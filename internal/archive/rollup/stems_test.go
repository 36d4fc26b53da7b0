package rollup

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzStemsHoldEveryNameThatWasAdded(f *testing.F) {
	f.Add("web web-api db", 3)
	f.Add(strings.Repeat("ü", 30)+" "+strings.Repeat("long-", 10), 200)
	f.Fuzz(func(t *testing.T, names string, pods int) {
		if !utf8.ValidString(names) {
			return
		}
		var stems Stems
		var all []string
		for name := range strings.FieldsSeq(names) {
			all = append(all, name)
			for i := range pods % 300 {
				stems.add(stemOf(fmt.Sprint(name, "-", i*7919)))
			}
			if pods%300 <= 0 {
				stems.add(stemOf(name))
			}
		}
		for _, name := range all {
			if !stems.mayHold(name) || !stems.mayHold(name+"-0") || len(stems) > maxStems {
				t.Errorf("%q lacks %q", stems, name)
			}
		}
	})
}

func TestABlockRulesOutOtherNamesAndNamespaces(t *testing.T) {
	b := Block{Namespaces: [2]string{"b", "d"}, Stems: Stems{"app-4-"}}
	for _, c := range []struct {
		namespace, name string
		want            bool
	}{{"c", "app-4", true}, {"b", "app-4-x2k9z", true}, {"d", "", true}, {"c", "app-42", false}, {"a", "app-4", false}, {"e", "", false}} {
		if got := b.MayHold([]string{c.namespace}, c.name); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
