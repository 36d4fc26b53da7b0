package rig

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Access says how a kubeconfig reaches the cluster. The zero value is the
// administrator, directly, in the default namespace.
type Access struct {
	Proxy     *Proxy
	Namespace string // the context's, and so the checkpoint's
	Token     string
	TokenFile string
}

// Kubeconfig writes a kubeconfig and returns its path.
func (c *Cluster) Kubeconfig(t TB, access Access) string {
	t.Helper()
	server := c.URL
	if access.Proxy != nil {
		server = access.Proxy.URL
	}
	user := &clientcmdapi.AuthInfo{TokenFile: access.TokenFile}
	if access.TokenFile == "" {
		user.Token = cmp.Or(access.Token, c.Config.BearerToken)
	}
	path := filepath.Join(TempDir(t), "kubeconfig")
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"rig": {Server: server, CertificateAuthorityData: c.cert}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"rig": user},
		Contexts:       map[string]*clientcmdapi.Context{"rig": {Cluster: "rig", AuthInfo: "rig", Namespace: access.Namespace}},
		CurrentContext: "rig",
	}, path))
	return path
}

// Namespace creates a namespace that nothing has used, and returns its name.
func (c *Cluster) Namespace(t TB) string {
	t.Helper()
	name := fmt.Sprintf("ns-%06d", c.serial.Add(1))
	c.EnsureNamespace(t, name)
	return name
}

// EnsureNamespace creates a namespace unless it exists.
func (c *Cluster) EnsureNamespace(t TB, name string) {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := c.Client.CoreV1().Namespaces().Create(context.Background(), namespace, metav1.CreateOptions{})
	mustExist(t, err)
}

// Token returns a new token for a ServiceAccount, which it creates if need be.
func (c *Cluster) Token(t TB, namespace, account string) string {
	t.Helper()
	accounts := c.Client.CoreV1().ServiceAccounts(namespace)
	_, err := accounts.Create(context.Background(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: account}}, metav1.CreateOptions{})
	mustExist(t, err)
	token, err := accounts.CreateToken(context.Background(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(t, err)
	return token.Status.Token
}

// Grant adds rules to what a ServiceAccount may do in its own namespace.
func (c *Cluster) Grant(t TB, namespace, account string, rules ...rbacv1.PolicyRule) {
	t.Helper()
	meta := metav1.ObjectMeta{Name: fmt.Sprintf("%s-%d", account, c.serial.Add(1))}
	_, err := c.Client.RbacV1().Roles(namespace).Create(context.Background(), &rbacv1.Role{ObjectMeta: meta, Rules: rules}, metav1.CreateOptions{})
	must(t, err)
	_, err = c.Client.RbacV1().RoleBindings(namespace).Create(context.Background(), &rbacv1.RoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: account}},
	}, metav1.CreateOptions{})
	must(t, err)
}

func mustExist(t TB, createErr error) {
	t.Helper()
	if !apierrors.IsAlreadyExists(createErr) {
		must(t, createErr)
	}
}
