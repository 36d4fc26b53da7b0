package kube

// client-go's typed clients link all of its 55 API versions, which would be a third of the
// binary and of the idle memory. This file gives the few kinds that are needed the same verbs.

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	for version, kinds := range map[schema.GroupVersion][]runtime.Object{
		corev1.SchemeGroupVersion:           {&corev1.ConfigMap{}, &corev1.ConfigMapList{}, &corev1.Namespace{}, &corev1.NamespaceList{}},
		coordinationv1.SchemeGroupVersion:   {&coordinationv1.Lease{}},
		authorizationv1.SchemeGroupVersion:  {&authorizationv1.SelfSubjectAccessReview{}},
		authenticationv1.SchemeGroupVersion: {&authenticationv1.SelfSubjectReview{}},
	} {
		s.AddKnownTypes(version, kinds...)
		metav1.AddToGroupVersion(s, version)
	}
	return s
}()

var (
	codecs = serializer.NewCodecFactory(scheme)
	// Parameters turns options into a query.
	Parameters = runtime.NewParameterCodec(scheme)
	// Decoder reads a Status, or any kind of this file, in JSON or protobuf.
	Decoder = codecs.UniversalDeserializer()
)

// A Client reaches the API groups that the exporter uses, over one pool of connections.
type Client struct {
	// Clock is set by the client's own requests.
	Clock *Clock
	// Core is the REST client of core/v1.
	Core                                        *rest.RESTClient
	coordination, authorization, authentication *rest.RESTClient
}

// NewClient makes a client. It uses no network.
func NewClient(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.NegotiatedSerializer = codecs.WithoutConversion()
	clock := new(Clock)
	config.Wrap(clock.Observe)
	httpClient, err := rest.HTTPClientFor(config)
	group := func(path string, version schema.GroupVersion) (client *rest.RESTClient) {
		if err == nil {
			config.APIPath, config.GroupVersion = path, &version
			client, err = rest.RESTClientForConfigAndClient(config, httpClient)
		}
		return client
	}
	c := &Client{
		Clock:          clock,
		Core:           group("/api", corev1.SchemeGroupVersion),
		coordination:   group("/apis", coordinationv1.SchemeGroupVersion),
		authorization:  group("/apis", authorizationv1.SchemeGroupVersion),
		authentication: group("/apis", authenticationv1.SchemeGroupVersion),
	}
	if err != nil {
		return nil, fmt.Errorf("make a client for the API server: %w", err)
	}
	return c, nil
}

// ConfigMaps returns the ConfigMaps of a namespace. With an empty namespace, List covers all namespaces.
func (c *Client) ConfigMaps(namespace string) Resource[corev1.ConfigMap] {
	return Resource[corev1.ConfigMap]{c.Core, namespace, "configmaps"}
}

// Namespaces returns the cluster's namespaces.
func (c *Client) Namespaces() Resource[corev1.Namespace] {
	return Resource[corev1.Namespace]{c.Core, "", "namespaces"}
}

// Leases returns the Leases of a namespace.
func (c *Client) Leases(namespace string) Resource[coordinationv1.Lease] {
	return Resource[coordinationv1.Lease]{c.coordination, namespace, "leases"}
}

// AccessReviews ask what the caller may do.
func (c *Client) AccessReviews() Resource[authorizationv1.SelfSubjectAccessReview] {
	return Resource[authorizationv1.SelfSubjectAccessReview]{c.authorization, "", "selfsubjectaccessreviews"}
}

// SubjectReviews ask who the caller is.
func (c *Client) SubjectReviews() Resource[authenticationv1.SelfSubjectReview] {
	return Resource[authenticationv1.SelfSubjectReview]{c.authentication, "", "selfsubjectreviews"}
}

// A Resource is the objects of one kind in one place. Deadlines are the caller's to set.
type Resource[T any] struct {
	client          *rest.RESTClient
	namespace, name string
}

func (r Resource[T]) request(verb string) *rest.Request {
	return r.client.Verb(verb).NamespaceIfScoped(r.namespace, r.namespace != "").Resource(r.name)
}

func do[T any](ctx context.Context, request *rest.Request) (*T, error) {
	result := new(T)
	if err := request.Do(ctx).Into(any(result).(runtime.Object)); err != nil {
		return nil, err
	}
	return result, nil
}

// Get reads one object.
func (r Resource[T]) Get(ctx context.Context, name string) (*T, error) {
	return do[T](ctx, r.request("GET").Name(name))
}

// Create stores a new object, and returns it as stored.
func (r Resource[T]) Create(ctx context.Context, object *T) (*T, error) {
	return do[T](ctx, r.request("POST").Body(object))
}

// Update replaces the named object, if it is still at the version that object has.
func (r Resource[T]) Update(ctx context.Context, name string, object *T) (*T, error) {
	return do[T](ctx, r.request("PUT").Name(name).Body(object))
}

// List reads one page into list.
func (r Resource[T]) List(ctx context.Context, options metav1.ListOptions, list runtime.Object) error {
	return r.request("GET").VersionedParams(&options, Parameters).Do(ctx).Into(list)
}

// Watch opens a watch.
func (r Resource[T]) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	return r.request("GET").VersionedParams(&options, Parameters).Watch(ctx)
}
