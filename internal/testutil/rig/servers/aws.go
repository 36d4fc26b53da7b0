package servers

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
)

// Signatures are checked here from the definition of Signature Version 4, without the SDK that makes them.

const (
	awsKeyID  = "AKIDEXAMPLE"
	awsSecret = "made-up/secret+key"
	// AWSToken is the session token of [AWSEnv].
	AWSToken = "made-up-session-token"
	// AWSRegion is the region that signatures must name.
	AWSRegion = "eu-west-1"
)

// AWSEnv returns an environment with made-up credentials, in which the SDK looks nowhere else.
func AWSEnv() map[string]string {
	return map[string]string{
		"AWS_ACCESS_KEY_ID": awsKeyID, "AWS_SECRET_ACCESS_KEY": awsSecret, "AWS_SESSION_TOKEN": AWSToken,
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_PROFILE": "",
	}
}

var authorization = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=(\S+), SignedHeaders=(\S+), Signature=(\S+)$`)

// VerifyHTTP checks the signature of a request to a service, made with [AWSEnv]. The body is as it was sent.
func VerifyHTTP(r *http.Request, body []byte, service string) error {
	parts := authorization.FindStringSubmatch(r.Header.Get("Authorization"))
	if parts == nil || r.Header.Get("X-Amz-Security-Token") != AWSToken || r.Header.Get("X-Amz-Content-Sha256") != digest(string(body)) {
		return fmt.Errorf("the signature, the session token or the body's digest is missing from %v", r.Header)
	}
	var headers strings.Builder
	for name := range strings.SplitSeq(parts[2], ";") {
		value := r.Header.Get(name)
		if name == "host" {
			value = r.Host
		}
		fmt.Fprintf(&headers, "%s:%s\n", name, value)
	}
	request := []string{r.Method, r.URL.EscapedPath(), r.URL.Query().Encode(), headers.String(), parts[2], digest(string(body))}
	return verify(request, r.Header.Get("X-Amz-Date"), service, parts[1], parts[3])
}

// VerifyMSK checks the SASL message of AWS_MSK_IAM for a broker on 127.0.0.1, made with [AWSEnv].
func VerifyMSK(message []byte) error {
	var login map[string]string
	if err := json.Unmarshal(message, &login); err != nil {
		return err
	}
	if login["version"] != "2020_10_22" || login["host"] != "127.0.0.1" || login["x-amz-security-token"] != AWSToken {
		return fmt.Errorf("the version, the host or the session token is wrong in %s", message)
	}
	query := url.Values{"Action": {"kafka-cluster:Connect"}}
	for _, name := range []string{"Algorithm", "Credential", "Date", "Expires", "Security-Token", "SignedHeaders"} {
		query.Set("X-Amz-"+name, login["x-amz-"+strings.ToLower(name)])
	}
	request := []string{http.MethodGet, "/", query.Encode(), "host:127.0.0.1\n", "host", digest("")}
	return verify(request, login["x-amz-date"], "kafka-cluster", login["x-amz-credential"], login["x-amz-signature"])
}

func verify(request []string, when, service, credential, signature string) error {
	date, _, _ := strings.Cut(when, "T")
	steps := []string{date, AWSRegion, service, "aws4_request"}
	scope, canonical := strings.Join(steps, "/"), strings.Join(request, "\n")
	key := []byte("AWS4" + awsSecret)
	for _, step := range append(steps, "AWS4-HMAC-SHA256\n"+when+"\n"+scope+"\n"+digest(canonical)) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(step))
		key = mac.Sum(nil)
	}
	if credential != awsKeyID+"/"+scope || signature != hex.EncodeToString(key) {
		return fmt.Errorf("the signature by %s does not match, in scope %s", credential, scope)
	}
	return nil
}

func digest(s string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s))) }
