package store

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"event-exporter/internal/cloudauth"
)

// An azureAccount is a storage account, and the key or the shared access signature (SAS) for it, if any.
type azureAccount struct {
	name     string
	endpoint *url.URL
	key, sas string
}

// findAzureAccount reads the variables that the az command reads. The endpoint may be empty.
func findAzureAccount(endpoint string) (azureAccount, error) {
	fields := connectionFields()
	a := azureAccount{
		name: cmp.Or(fields["accountname"], env("AZURE_STORAGE_ACCOUNT")),
		key:  fields["accountkey"],
		sas:  fields["sharedaccesssignature"],
	}
	if a.key == "" && a.sas == "" {
		a.key = env("AZURE_STORAGE_KEY")
		a.sas = env("AZURE_STORAGE_SAS_TOKEN")
	}
	endpoint = cmp.Or(endpoint, fields["blobendpoint"])
	if endpoint == "" {
		if !bucketName.MatchString(a.name) {
			return a, errors.New("name the storage account: set AZURE_STORAGE_ACCOUNT, or endpoint to https://ACCOUNT.blob.core.windows.net")
		}
		endpoint = fmt.Sprintf("%s://%s.blob.%s", cmp.Or(fields["defaultendpointsprotocol"], "https"), a.name, cmp.Or(fields["endpointsuffix"], "core.windows.net"))
	}
	u, err := parseEndpoint(endpoint)
	if err != nil {
		return a, fmt.Errorf("the endpoint in AZURE_STORAGE_CONNECTION_STRING: %w", err)
	}
	// An emulator has the account's name in its path, and Azure has it in its host.
	if u.Path == "" && a.name != "" && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()) != nil) {
		u.Path = "/" + a.name
	}
	firstLabel, _, _ := strings.Cut(u.Hostname(), ".")
	a.name = cmp.Or(a.name, strings.TrimPrefix(u.Path, "/"), firstLabel)
	a.endpoint = u
	return a, nil
}

// connectionFields returns the parts of the connection string, by their names in lower case.
func connectionFields() map[string]string {
	fields := map[string]string{}
	for field := range strings.SplitSeq(env("AZURE_STORAGE_CONNECTION_STRING"), ";") {
		name, value, _ := strings.Cut(strings.TrimSpace(field), "=")
		fields[strings.ToLower(name)] = value
	}
	return fields
}

// env drops the newline at the end of a Secret that was made with echo.
func env(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// signer returns a client that adds the account's credentials.
func (a azureAccount) signer(c client) (fetcher, error) {
	switch {
	case a.key != "":
		key, err := base64.StdEncoding.DecodeString(a.key)
		if err != nil {
			return nil, errors.New("the storage account's key is not base64; copy it again")
		}
		return keySigner{client: c, account: a.name, key: key}, nil
	case a.sas != "":
		query, err := url.ParseQuery(strings.TrimPrefix(a.sas, "?"))
		if err != nil || !query.Has("sig") {
			return nil, errors.New("want a SAS token such as sv=…&sig=…; copy it again")
		}
		return sasSigner{client: c, query: query.Encode()}, nil
	default:
		tokens := cloudauth.NewTokenCache(azureToken, "use workload identity, set AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN, or run az login")
		return bearer{client: c, tokens: tokens}, nil
	}
}

func azureToken(ctx context.Context, c *http.Client) (cloudauth.Token, error) {
	chain, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{
		ClientOptions: policy.ClientOptions{Transport: c, Retry: policy.RetryOptions{MaxRetries: -1}},
		// Discovery asks the public cloud about AZURE_AUTHORITY_HOST, which a private network cannot do.
		DisableInstanceDiscovery: true,
	})
	if err != nil {
		return cloudauth.Token{}, err
	}
	t, err := chain.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}})
	return cloudauth.Token{Value: t.Token, Expires: t.ExpiresOn}, err
}

type sasSigner struct {
	client client
	query  string
}

func (s sasSigner) fetch(request *http.Request) (answer, error) {
	request.URL.RawQuery = strings.TrimPrefix(request.URL.RawQuery+"&"+s.query, "&")
	return s.client.fetch(request)
}

// A keySigner follows Azure's Shared Key scheme, for the headers that [azureAPI] sends.
type keySigner struct {
	client  client
	account string
	key     []byte
}

func (s keySigner) fetch(request *http.Request) (answer, error) {
	header := request.Header.Clone()
	if request.ContentLength > 0 {
		header.Set("Content-Length", strconv.FormatInt(request.ContentLength, 10))
	}
	lines := []string{request.Method}
	for _, name := range []string{
		"Content-Encoding", "Content-Language", "Content-Length", "Content-MD5", "Content-Type", "Date",
		"If-Modified-Since", "If-Match", "If-None-Match", "If-Unmodified-Since", "Range",
	} {
		lines = append(lines, header.Get(name))
	}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if strings.HasPrefix(name, "X-Ms-") {
			lines = append(lines, strings.ToLower(name)+":"+header.Get(name))
		}
	}
	lines = append(lines, "/"+s.account+request.URL.EscapedPath())
	query := request.URL.Query()
	for _, name := range slices.Sorted(maps.Keys(query)) {
		lines = append(lines, name+":"+query.Get(name))
	}
	mac := hmac.New(sha256.New, s.key)
	mac.Write([]byte(strings.Join(lines, "\n")))
	request.Header.Set("Authorization", "SharedKey "+s.account+":"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	return s.client.fetch(request)
}
