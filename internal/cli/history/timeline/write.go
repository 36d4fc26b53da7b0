package timeline

import (
	"bufio"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"strings"
)

//go:embed assets
var assets embed.FS

// scripts are joined in this order into one module, so each sees the names of the others.
var scripts = []string{
	"dom.js", "time.js", "data.js", "clusters.js", "filter.js", "view.js", "address.js", "lanes.js", "paint.js",
	"chart.js", "pointer.js", "header.js", "list.js", "details.js", "main.js",
}

// Write writes the page. The same Events and gaps always give the same bytes.
func (p *Page) Write(w io.Writer) error {
	funcs := template.FuncMap{"visible": visible, "withCommas": withCommas, "plural": plural}
	page, err := template.New("page.html").Funcs(funcs).ParseFS(assets, "assets/page.html")
	if err != nil {
		return err
	}
	style, err := readAssets("page.css")
	if err != nil {
		return err
	}
	script, err := readAssets(scripts...)
	if err != nil {
		return err
	}

	p.arrange()
	p.sortGaps()
	a := p.axis()
	out := bufio.NewWriter(w)
	err = page.Execute(out, map[string]any{"Policy": securityPolicy(script, style), "Style": template.CSS(style), "Header": p.header(a)})
	if err != nil {
		return err
	}
	// The template would hold the data several times over.
	if len(p.entries) > 0 {
		fmt.Fprint(out, `<script id="data" type="application/json">`)
		encoder{p, a, out}.writeData()
		fmt.Fprintf(out, "</script>\n<script type=\"module\">%s</script>\n", script)
	}
	fmt.Fprint(out, "</body>\n</html>\n")
	return out.Flush()
}

func readAssets(names ...string) (string, error) {
	var joined strings.Builder
	for _, name := range names {
		content, err := assets.ReadFile("assets/" + name)
		if err != nil {
			return "", err
		}
		joined.Write(content)
	}
	// A browser drops carriage returns before it checks a hash, and git may add them on Windows.
	return strings.ReplaceAll(joined.String(), "\r", ""), nil
}

// securityPolicy allows the page's own script and style, and nothing else. The script may not turn text into markup either.
func securityPolicy(script, style string) string {
	const policy = "default-src 'none'; script-src '%s'; style-src '%s'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
	return fmt.Sprintf(policy, hash(script), hash(style))
}

func hash(content string) string {
	sum := sha256.Sum256([]byte(content))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}
