package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"event-exporter/internal/archive"
	"event-exporter/internal/cloudauth"
	"event-exporter/internal/cloudauth/awsauth"
)

// s3API speaks to Amazon S3 and to compatible stores.
type s3API struct {
	sdk    *s3.Client
	bucket *string
	// unconditional is set once the store has refused If-None-Match.
	unconditional atomic.Bool
}

func newS3(s Settings, bucket string, c client) (*s3API, error) {
	options := s3.Options{
		Region:     cmp.Or(s.AWS.Region, awsauth.DefaultRegion()),
		HTTPClient: c,
		Retryer:    aws.NopRetryer{},
		// Compatible stores refuse the SDK's default checksums.
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired,
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenRequired,
		// Proxies mishandle Expect: 100-continue.
		ContinueHeaderThresholdBytes: -1,
	}
	if endpoint := cmp.Or(s.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL")); endpoint != "" {
		u, err := parseEndpoint(endpoint)
		if err != nil {
			return nil, fmt.Errorf("AWS_ENDPOINT_URL_S3 or AWS_ENDPOINT_URL: %w", err)
		}
		options.BaseEndpoint = new(u.String())
		options.UsePathStyle = true
		options.Region = cmp.Or(options.Region, "us-east-1")
	}
	if !regionName.MatchString(options.Region) {
		return nil, errors.New("set aws.region or AWS_REGION to the bucket's region, such as eu-west-1")
	}
	options.Credentials = awsauth.New(awsauth.Settings{Region: options.Region})
	return &s3API{sdk: s3.New(options), bucket: &bucket}, nil
}

func (a *s3API) put(ctx context.Context, key string, data []byte) error {
	if !a.unconditional.Load() {
		err := a.upload(ctx, key, data, new("*"))
		if !refusesCondition(err) {
			return err
		}
	}
	// Nothing was stored, so this is still one attempt. Names are unique, so the condition was only a second guard.
	err := a.upload(ctx, key, data, nil)
	if err == nil {
		a.unconditional.Store(true)
	}
	return err
}

func refusesCondition(err error) bool {
	refusal, ok := errors.AsType[*statusError](err)
	return ok && (refusal.status == http.StatusNotImplemented || refusal.hasCode("NotImplemented", "InvalidArgument", "InvalidRequest"))
}

func (a *s3API) upload(ctx context.Context, key string, data []byte, ifNoneMatch *string) error {
	out, err := a.sdk.PutObject(ctx, &s3.PutObjectInput{
		Bucket: a.bucket, Key: &key, Body: bytes.NewReader(data),
		ContentType: new(contentType), ContentMD5: new(checksum(data)), IfNoneMatch: ifNoneMatch,
	})
	if err != nil {
		return s3Error(err)
	}
	return checkETag(out.ETag)
}

func (a *s3API) get(ctx context.Context, key, byteRange string) ([]byte, error) {
	in := &s3.GetObjectInput{Bucket: a.bucket, Key: &key}
	if byteRange != "" {
		in.Range = &byteRange
	}
	out, err := a.sdk.GetObject(ctx, in)
	if err != nil {
		return nil, s3Error(err)
	}
	if err := checkETag(out.ETag); err != nil {
		_ = out.Body.Close()
		return nil, err
	}
	return readBody(out.Body)
}

// checkETag looks for the one header that every compatible store sends. Web frameworks send a weak one.
func checkETag(etag *string) error {
	if etag == nil || strings.HasPrefix(*etag, "W/") {
		return errNotStore
	}
	return nil
}

func (a *s3API) list(ctx context.Context, prefix, cursor string, size int) (page, error) {
	in := &s3.ListObjectsV2Input{Bucket: a.bucket, Prefix: &prefix, Delimiter: new("/"), MaxKeys: new(int32(size))}
	if cursor != "" {
		in.ContinuationToken = &cursor
	}
	var plain plainKeys
	out, err := a.sdk.ListObjectsV2(ctx, in, func(o *s3.Options) { plain.client, o.HTTPClient = o.HTTPClient, &plain })
	if err != nil {
		return page{}, s3Error(err)
	}
	if out.IsTruncated == nil { // the SDK takes any XML, or none, for an empty list
		return page{}, errNotStore
	}
	p := page{keys: plain.keys}
	if *out.IsTruncated {
		p.next = aws.ToString(out.NextContinuationToken)
		if p.next == "" {
			return page{}, errEndlessList
		}
	}
	for _, object := range out.Contents {
		p.keys = append(p.keys, aws.ToString(object.Key))
	}
	for _, folder := range out.CommonPrefixes {
		p.keys = append(p.keys, aws.ToString(folder.Prefix))
	}
	return p, nil
}

// s3Error takes this package's error out of the SDK's, which is long and may quote the server.
func s3Error(err error) error {
	if own, ok := errors.AsType[*statusError](err); ok {
		return own
	}
	if own, ok := errors.AsType[*networkError](err); ok {
		return own
	}
	if own, ok := errors.AsType[*cloudauth.Error](err); ok {
		return own
	}
	for _, own := range []error{archive.ErrTooLarge, errCutShort} {
		if errors.Is(err, own) {
			return own
		}
	}
	if _, answered := errors.AsType[*awshttp.ResponseError](err); answered {
		return errNotStore
	}
	return fmt.Errorf("check the bucket's name and the region: %w", err) // the SDK sent nothing
}
