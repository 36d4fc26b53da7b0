// Package awsauth finds AWS credentials and signs requests with them.
//
// It follows the SDK's usual chain: the environment, a web identity (IRSA), the
// shared files, the container's endpoint (EKS Pod Identity), the instance. Nothing
// is looked up until the first signature, so a mistake shows only then.
package awsauth

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"

	"event-exporter/internal/cloudauth"
	"event-exporter/internal/setting"
)

const (
	// lookupTimeout is needed because the SDK's cache ignores the caller's deadline when it looks up credentials.
	lookupTimeout = 10 * time.Second
	// renewBefore keeps credentials from expiring between the signature and its check.
	renewBefore = time.Minute
)

// cure is the advice when there are no credentials.
const cure = "give the ServiceAccount an IAM role, or set AWS_PROFILE or AWS_ACCESS_KEY_ID"

// Settings are the aws key of a sink.
type Settings struct {
	Region string `yaml:"region" required:"true" doc:"The AWS region of the destination, such as eu-west-1."`
}

var regionName = regexp.MustCompile(`^[a-z0-9-]*$`)

// Validate checks the settings offline.
func (s *Settings) Validate() error {
	if !regionName.MatchString(s.Region) {
		return setting.Errorf("region", "want a region's code, such as eu-west-1")
	}
	return nil
}

// An Identity is an aws.CredentialsProvider that renews its credentials when they expire.
type Identity struct {
	region string
	signer *v4.Signer

	mu       sync.Mutex
	provider aws.CredentialsProvider
}

// New returns the process's identity in a region. It reads nothing yet.
func New(s Settings) *Identity { return &Identity{region: s.Region, signer: v4.NewSigner()} }

// Retrieve returns the current credentials. Its error does not quote the SDK's, which can hold a token server's answer.
func (i *Identity) Retrieve(ctx context.Context) (credentials aws.Credentials, err error) {
	provider, err := i.load(ctx)
	if err == nil {
		credentials, err = provider.Retrieve(ctx)
	}
	if err != nil {
		return aws.Credentials{}, &cloudauth.Error{Cure: cure, Err: err}
	}
	return credentials, nil
}

func (i *Identity) load(ctx context.Context) (aws.CredentialsProvider, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.provider == nil {
		loaded, err := config.LoadDefaultConfig(ctx,
			config.WithRegion(i.region),
			config.WithLogger(logging.Nop{}),
			config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(lookupTimeout)),
			config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewBefore }))
		if err != nil {
			return nil, err
		}
		i.provider = loaded.Credentials
	}
	return i.provider, nil
}

// Sign adds a Signature Version 4 for a service to a request whose body is body.
func (i *Identity) Sign(request *http.Request, body []byte, service string) error {
	credentials, err := i.Retrieve(request.Context())
	if err != nil {
		return err
	}
	sum := sha256.Sum256(body)
	digest := hex.EncodeToString(sum[:])
	request.Header.Set("X-Amz-Content-Sha256", digest) // OpenSearch Serverless demands it
	return i.signer.SignHTTP(request.Context(), credentials, request, digest, service, i.region, time.Now())
}
