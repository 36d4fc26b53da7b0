package setting

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Bytes is a size, written as in Kubernetes (512Ki, 1Gi, 1M) or with a B (10MB, 1 MiB).
type Bytes int64

// UnmarshalText reads a size.
func (b *Bytes) UnmarshalText(text []byte) error {
	s := strings.TrimSuffix(strings.ReplaceAll(string(text), " ", ""), "B")
	if number, ok := strings.CutSuffix(s, "K"); ok {
		s = number + "k"
	}
	q, err := resource.ParseQuantity(s)
	// To Kubernetes "100m" is a tenth of a byte, which nobody means.
	if err != nil || q.Sign() < 0 || strings.HasSuffix(s, "m") {
		return errors.New("want a size such as 1048576, 512Ki, 10Mi or 1Gi")
	}
	*b = Bytes(q.Value())
	return nil
}

func (b Bytes) String() string {
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		if size := Bytes(1) << (30 - 10*i); b >= size && b%size == 0 {
			return fmt.Sprintf("%d %s", b/size, unit)
		}
	}
	return fmt.Sprintf("%d bytes", int64(b))
}

var leadingDays = regexp.MustCompile(`^(\d{1,5})d(.*)$`)

// ParseDuration reads a duration as Go does, and also days: 30d, 1d12h.
func ParseDuration(s string) (time.Duration, error) {
	s = strings.ReplaceAll(s, " ", "")
	var fromDays time.Duration
	if m := leadingDays.FindStringSubmatch(s); m != nil {
		n, _ := strconv.Atoi(m[1])
		fromDays = time.Duration(n) * 24 * time.Hour
		s = cmp.Or(m[2], "0")
	}
	d, err := time.ParseDuration(s)
	if err != nil || d < 0 {
		return 0, errors.New("want a duration with its unit, such as 500ms, 30s, 5m, 1h or 7d")
	}
	return fromDays + d, nil
}

func parseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("want true or false")
}

// parseInt takes "1e+06" and "5.0" too, which is how Helm writes numbers.
func parseInt(s string) (int64, error) {
	if n, err := strconv.ParseInt(s, 10, 64); err == nil {
		return n, nil
	}
	if f, err := strconv.ParseFloat(s, 64); err == nil && f == float64(int64(f)) {
		return int64(f), nil
	}
	return 0, errors.New("want a whole number")
}
