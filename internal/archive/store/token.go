package store

import (
	"errors"
	"net/http"

	"event-exporter/internal/cloudauth"
)

// A bearer is a client that sends a token from Google or Azure.
type bearer struct {
	client client
	tokens *cloudauth.TokenCache
}

func (b bearer) fetch(request *http.Request) (answer, error) {
	token, err := b.tokens.Get(request.Context())
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("Authorization", "Bearer "+token.Value)
	a, err := b.client.fetch(request)
	if refusal, ok := errors.AsType[*statusError](err); ok && refusal.status == http.StatusUnauthorized {
		b.tokens.Discard(token)
	}
	return a, err
}
