package pki

import (
	"errors"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// Access is one client's way into a cluster.
type Access struct {
	Cluster string
	// Server is the API server's URL.
	Server string
	// ServerName is the name in the server's certificate, if that is not the URL's.
	ServerName string
	// Authority is the certificate of the cluster's authority.
	Authority string
	Client    Pair
}

// Kubeconfig encodes it for kubectl.
func (a Access) Kubeconfig() ([]byte, error) {
	return clientcmd.Write(api.Config{
		Clusters:       map[string]*api.Cluster{a.Cluster: {Server: a.Server, TLSServerName: a.ServerName, CertificateAuthorityData: []byte(a.Authority)}},
		AuthInfos:      map[string]*api.AuthInfo{a.Cluster: {ClientCertificateData: []byte(a.Client.Cert), ClientKeyData: []byte(a.Client.Key)}},
		Contexts:       map[string]*api.Context{a.Cluster: {Cluster: a.Cluster, AuthInfo: a.Cluster}},
		CurrentContext: a.Cluster,
	})
}

// REST is the same for client-go.
func (a Access) REST() *rest.Config {
	return &rest.Config{
		Host: a.Server, UserAgent: "lazuli", QPS: 100, Burst: 200,
		TLSClientConfig: rest.TLSClientConfig{
			ServerName: a.ServerName, CAData: []byte(a.Authority), CertData: []byte(a.Client.Cert), KeyData: []byte(a.Client.Key),
		},
	}
}

// ParseAccess reads a kubeconfig that Kubeconfig wrote.
func ParseAccess(content []byte) (Access, error) {
	config, err := clientcmd.Load(content)
	if err != nil {
		return Access{}, errors.New("it is no kubeconfig") // The parser's error may quote a key.
	}
	context := config.Contexts[config.CurrentContext]
	if context == nil || config.Clusters[context.Cluster] == nil || config.AuthInfos[context.AuthInfo] == nil {
		return Access{}, errors.New("it has no current context")
	}
	cluster, user := config.Clusters[context.Cluster], config.AuthInfos[context.AuthInfo]
	if len(cluster.CertificateAuthorityData) == 0 || len(user.ClientCertificateData) == 0 || len(user.ClientKeyData) == 0 {
		return Access{}, errors.New("it does not hold an authority, a certificate and a key")
	}
	return Access{
		Cluster: context.Cluster, Server: cluster.Server, ServerName: cluster.TLSServerName, Authority: string(cluster.CertificateAuthorityData),
		Client: Pair{Cert: string(user.ClientCertificateData), Key: string(user.ClientKeyData)},
	}, nil
}
