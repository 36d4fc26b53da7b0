// Package googleauth finds Google Cloud's access tokens.
//
// It follows the library's usual chain: GOOGLE_APPLICATION_CREDENTIALS, gcloud's file, the metadata server (Workload Identity).
package googleauth

import (
	"context"
	"net/http"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"event-exporter/internal/cloudauth"
)

// New returns the process's tokens. It reads nothing yet.
func New() *cloudauth.TokenCache {
	return cloudauth.NewTokenCache(lookUp, "use Workload Identity, set GOOGLE_APPLICATION_CREDENTIALS, or run gcloud auth application-default login")
}

func lookUp(ctx context.Context, c *http.Client) (cloudauth.Token, error) {
	source, err := google.DefaultTokenSource(context.WithValue(ctx, oauth2.HTTPClient, c), "https://www.googleapis.com/auth/cloud-platform")
	if err != nil {
		return cloudauth.Token{}, err
	}
	t, err := source.Token()
	if err != nil {
		return cloudauth.Token{}, err
	}
	return cloudauth.Token{Value: t.AccessToken, Expires: t.Expiry}, nil
}
