package store

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"event-exporter/internal/archive"
)

func FuzzPlainKeysAgreeWithXML(f *testing.F) {
	f.Add("a/b.gz", "a&b<c>", "</Key></Contents>")
	f.Add("", "ü\r\n", "<![CDATA[")
	f.Fuzz(func(t *testing.T, a, b, c string) {
		cutPlainKeys([]byte(a + b + c))
		type entry struct{ ETag, Key string }
		type result struct{ Contents []entry }
		keysOf := func(list []byte, keys []string) []string {
			var r result
			if err := xml.Unmarshal(list, &r); err != nil {
				t.Fatalf("%v in %q", err, list)
			}
			for _, e := range r.Contents {
				keys = append(keys, e.Key)
			}
			slices.Sort(keys)
			return keys
		}
		list, _ := xml.Marshal(result{[]entry{{c, a}, {a, b}, {b, c}}})
		plain, rest := cutPlainKeys(list)
		if got, want := keysOf(rest, plain), keysOf(list, nil); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

// serveS3 returns a store whose server gives one answer to every request.
func serveS3(t testing.TB, body string) archive.Store {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_ACCESS_KEY_ID", "id")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "key")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("ETag", `"1"`)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	s, err := Open(Settings{URL: "s3://bucket", Endpoint: server.URL, Timeout: time.Minute}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestARangeIsCutFromAnAnswerThatIgnoresIt(t *testing.T) {
	s := serveS3(t, "0123456789").(archive.RangeStore)
	for offset, want := range map[int]string{0: "012", 8: "89", 12: ""} {
		if got, err := s.GetRange(t.Context(), "a", offset, 3); string(got) != want || err != nil {
			t.Errorf("from %d: got %q, %v", offset, got, err)
		}
	}
}

func BenchmarkListS3(b *testing.B) {
	// An escape leaves a key to the SDK.
	for name, key := range map[string]string{"plain": "k", "sdk": "&#107;"} {
		b.Run(name, func(b *testing.B) {
			entry := "<Contents><Key>" + key + strings.Repeat("x", 110) + "</Key><LastModified>2026-01-02T00:00:00.000Z</LastModified>" +
				"<ETag>&quot;fba9dede5f27731c9771645a39863328&quot;</ETag><Size>10000</Size><StorageClass>STANDARD</StorageClass></Contents>"
			s := serveS3(b, "<ListBucketResult><IsTruncated>false</IsTruncated>"+strings.Repeat(entry, pageSize)+"</ListBucketResult>")
			for b.Loop() {
				if _, err := s.List(b.Context(), ""); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
