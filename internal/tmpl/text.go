// Package tmpl renders Go templates over a record.
//
// What a template takes from an Event stays text wherever it is put, and no
// template reaches the environment or the network. A misspelt field fails when
// the template is parsed. The price is reflection on every render, which text
// without actions does not pay.
package tmpl

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"text/template"
	"text/template/parse"

	"event-exporter/event"
)

// The limits of one render.
const (
	maxOutput = 8 << 20
	maxSteps  = 100_000
)

var (
	errOutput = fmt.Errorf("the output is larger than the limit of %d MiB", maxOutput>>20)
	errSteps  = fmt.Errorf("loops ran more than the limit of %d times", maxSteps)
)

// rootName names the template itself, beside any that it defines.
const rootName = "text"

// A Text is a template for one string. The zero value renders as "".
type Text struct {
	static  string
	program *program
}

// Parse compiles a template and checks every field and function that it names.
// No error quotes the template's literal text, which may hold a secret.
func Parse(source string) (Text, error) {
	if !strings.Contains(source, "{{") {
		return Text{static: source}, nil
	}
	p := &program{trees: map[string]*parse.Tree{}, funcs: template.FuncMap{}}
	root := parse.New(rootName)
	root.Mode = parse.SkipFuncCheck
	if _, err := root.Parse(source, "", "", p.trees); err != nil {
		return Text{}, fmt.Errorf("not a valid template: %s", discreet(err))
	}
	if err := check(p); err != nil {
		return Text{}, err
	}
	p.wantsJSON = endsInAsJSON(p.trees[rootName].Root)
	p.plain = asPlain(p.trees[rootName].Root)
	for _, tree := range p.trees {
		instrument(tree.Root)
	}
	return Text{program: p}, nil
}

// MustParse is [Parse] for templates that are part of the program.
func MustParse(source string) Text {
	t, err := Parse(source)
	if err != nil {
		panic(err)
	}
	return t
}

// UnmarshalText parses a template.
func (t *Text) UnmarshalText(source []byte) (err error) {
	*t, err = Parse(string(source))
	return err
}

// IsZero reports whether the template is empty.
func (t Text) IsZero() bool { return t == Text{} }

// Static returns the text, if it is the same for every record.
func (t Text) Static() (string, bool) { return t.static, t.program == nil }

// Chosen returns what the template gives for r, or nothing if the text is static or cannot be rendered.
func (t Text) Chosen(r *event.Record, escape Escaper) string {
	if t.program == nil {
		return ""
	}
	text, _ := t.Render(r, escape) // whoever sends r reports the error
	return text
}

// Outline returns the literal text of all branches together, and an x in front if there are
// actions. What no escaper will see must be checked at load, and this is all of it.
func (t Text) Outline() string {
	if t.program == nil {
		return t.static
	}
	return "x" + t.program.literal
}

// Render applies the template to r. The output of each action goes through
// escape, unless that is nil. The literal text never does.
func (t Text) Render(r *event.Record, escape Escaper) (string, error) {
	if t.program == nil {
		return t.static, nil
	}
	return t.program.run(newData(r), escape)
}

// A program is a checked template.
type program struct {
	trees map[string]*parse.Tree
	// funcs holds only the functions in use, which keeps a runner small.
	funcs     template.FuncMap
	literal   string
	mutates   bool
	wantsJSON bool
	plain     plain
	runners   sync.Pool
}

func (p *program) run(data *data, escape Escaper) (string, error) {
	if p.plain != nil {
		return p.plain.run(data, escape)
	}
	r, ok := p.runners.Get().(*runner)
	if !ok {
		r = p.newRunner()
	}
	defer p.runners.Put(r)
	if p.mutates {
		data = data.private()
	}
	r.escape, r.steps, r.output = escape, 0, r.output[:0]
	if err := r.template.Execute(r, data); err != nil {
		return "", fmt.Errorf("render a template: %s", discreet(err))
	}
	return string(r.output), nil
}

// A runner holds the state of one render, which text/template has no place for.
type runner struct {
	template *template.Template
	escape   Escaper
	steps    int
	output   []byte
}

func (p *program) newRunner() *runner {
	r := &runner{}
	r.template = template.New(rootName).Option("missingkey=zero").Funcs(p.funcs).
		Funcs(template.FuncMap{emitFunc: r.emit, stepFunc: r.step, orZeroFunc: orZero})
	for name, tree := range p.trees {
		template.Must(r.template.AddParseTree(name, tree))
	}
	return r
}

func (r *runner) Write(b []byte) (int, error) {
	if len(r.output)+len(b) > maxOutput {
		return 0, errOutput
	}
	r.output = append(r.output, b...)
	return len(b), nil
}

func (r *runner) emit(value any) string { return r.escape.apply(display(value)) }

func (r *runner) step() (string, error) {
	if r.steps++; r.steps > maxSteps {
		return "", errSteps
	}
	return "", nil
}

// display prints a value as text/template does, but an absent one as nothing.
func display(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case string:
		return value
	case *data:
		return value.ToJSON()
	}
	if v := reflect.ValueOf(value); v.Kind() == reflect.Pointer {
		if v.IsNil() {
			return ""
		}
		if _, prints := value.(fmt.Stringer); !prints {
			value = v.Elem().Interface()
		}
	}
	return fmt.Sprint(value)
}

var (
	errorPlace = regexp.MustCompile(`(?s)^template: [^:]*:(\d+)(?::\d+)?: (?:executing .*>: )?`)
	quoted     = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.){2,}"|` + "`.*`|<[^<>]{2,}>")
)

// discreet gives an error of text/template without the pieces of the template that it quotes.
func discreet(err error) string {
	for _, limit := range []error{errOutput, errSteps} {
		if errors.Is(err, limit) {
			return limit.Error()
		}
	}
	text := errorPlace.ReplaceAllString(err.Error(), "line $1: ")
	return quoted.ReplaceAllString(strings.TrimPrefix(text, "line 1: "), "…")
}
