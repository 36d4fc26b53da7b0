package httpx

import (
	"io"
	"net/http"
)

// A partsReader reads a body that was never put together, which spares a copy of every record.
type partsReader struct {
	parts  [][]byte
	offset int
}

func (r *partsReader) Read(p []byte) (n int, err error) {
	for n < len(p) && len(r.parts) > 0 {
		copied := copy(p[n:], r.parts[0][r.offset:])
		if n, r.offset = n+copied, r.offset+copied; r.offset == len(r.parts[0]) {
			r.parts, r.offset = r.parts[1:], 0
		}
	}
	if len(r.parts) == 0 {
		err = io.EOF
	}
	return n, err
}

func setParts(request *http.Request, parts [][]byte) {
	for _, part := range parts {
		request.ContentLength += int64(len(part))
	}
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(&partsReader{parts: parts}), nil }
	request.Body, _ = request.GetBody()
}
