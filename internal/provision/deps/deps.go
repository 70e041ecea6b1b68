// Package deps holds the provisioning dependencies in go.mod until their users import them.
package deps

import (
	_ "al.essio.dev/pkg/shellescape"
	_ "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/authorization/armauthorization/v2"
	_ "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/dns/armdns"
	_ "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/msi/armmsi"
	_ "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/privatedns/armprivatedns"
	_ "github.com/aymanbagabas/go-udiff"
	_ "github.com/coreos/go-systemd/v22/unit"
	_ "github.com/gofrs/flock"
	_ "github.com/pelletier/go-toml/v2"
	_ "github.com/smallstep/pkcs7"
	_ "go.etcd.io/etcd/client/v3"
	_ "golang.org/x/crypto/ssh"
	_ "golang.org/x/crypto/ssh/agent"
	_ "golang.org/x/crypto/ssh/knownhosts"
	_ "helm.sh/helm/v4/pkg/chart/common/util"
	_ "helm.sh/helm/v4/pkg/chart/v2/loader"
	_ "helm.sh/helm/v4/pkg/engine"
	_ "k8s.io/client-go/tools/portforward"
	_ "k8s.io/kubectl/pkg/drain"
	_ "sigs.k8s.io/controller-runtime"
)
