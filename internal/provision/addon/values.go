package addon

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/lazuli-k8s/lazuli/internal/program"
	"github.com/lazuli-k8s/lazuli/internal/provision/node"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/userfile"
)

const (
	controllerKey   = "cloudControllerManager"
	nodeManagerKey  = "cloudNodeManager"
	proxyObjectName = "lazuli-proxy"
)

// table is Helm's form of values.
type table = map[string]any

// chartValues lays the user's values over those that follow from the spec. defaults are the chart's.
func chartValues(cluster *spec.Cluster, controlPlanes int, defaults table) (table, error) {
	theirs, err := userValues(cluster)
	if err != nil {
		return nil, err
	}
	ours := specValues(cluster, controlPlanes, defaults)
	merged := loader.MergeMaps(ours, theirs)
	// Helm replaces a list whole, but the programs cannot start without these entries.
	for _, key := range []string{controllerKey, nodeManagerKey} {
		if values, ok := merged[key].(table); ok {
			keepEntries(values, "env", listAt(ours, key, "env"), func(a, b table) bool { return a["name"] == b["name"] })
			keepEntries(values, "tolerations", listAt(ours, key, "tolerations"), func(a, b table) bool { return a["key"] == b["key"] && a["effect"] == b["effect"] })
		}
	}
	return merged, nil
}

func userValues(cluster *spec.Cluster) (table, error) {
	text, err := userfile.Text([]byte(cluster.Spec.CloudProvider.Values.Text()))
	if err != nil {
		return nil, err
	}
	values, err := loader.LoadValues(bytes.NewReader(text))
	if err != nil {
		return nil, errors.New("must be keys and values: " + syntaxFault(err) + userfile.PasteHint(text))
	}
	// A key with nothing under it would otherwise take away all that the spec and the chart put there.
	for key, value := range values {
		if value == nil {
			delete(values, key)
		}
	}
	return values, nil
}

// Programs reports whether the chart installs the controller and the node manager.
func Programs(cluster *spec.Cluster) (controller, nodeManager bool) {
	if cluster.Spec.CloudProvider == nil {
		return false, false
	}
	values, _ := userValues(cluster) // Check reports it.
	isOff := func(program, key string) bool {
		settings, _ := values[program].(table)
		return strings.EqualFold(fmt.Sprint(settings[key]), "false")
	}
	return !isOff(controllerKey, "enabled"), !isOff(nodeManagerKey, "enabled") && !isOff(nodeManagerKey, "enableLinux")
}

func specValues(cluster *spec.Cluster, controlPlanes int, defaults table) table {
	routed := cluster.Spec.Network.Routes == spec.RoutesCloud
	controller := table{
		"replicas":    min(max(controlPlanes, 1), 2),
		"cloudConfig": node.CloudConfigPath,
		// kube-controller-manager gives out the pod CIDRs, however they are routed.
		"allocateNodeCidrs":    false,
		"configureCloudRoutes": routed,
		"clusterCIDR":          "",
		"env":                  environment(cluster),
		"tolerations":          append(listAt(defaults, controllerKey, "tolerations"), controlPlaneTolerations(cluster)...),
	}
	if routed {
		controller["clusterCIDR"] = cluster.Spec.Network.PodCIDR
	}
	return table{
		"image":        imageValues(cluster.Spec.Images.Remapped(cluster.Spec.CloudProvider.Image)),
		"infra":        table{"clusterName": cluster.Name},
		controllerKey:  controller,
		nodeManagerKey: table{"enableWindows": false, "waitRoutes": routed, "env": environment(cluster)},
	}
}

func imageValues(image string) table {
	repository, digest, _ := strings.Cut(image, "@")
	tag := ""
	if colon := strings.LastIndex(repository, ":"); colon > strings.LastIndex(repository, "/") {
		repository, tag = repository[:colon], repository[colon+1:]
	}
	return table{"repository": repository, "tag": tag, "digest": digest}
}

func controlPlaneTolerations(cluster *spec.Cluster) (tolerations []any) {
	var keys []string
	for _, group := range cluster.GroupsOf(spec.RoleControlPlane) {
		for _, taint := range group.Taints {
			keys = append(keys, taint.Key)
		}
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		tolerations = append(tolerations, table{"key": key, "operator": "Exists"})
	}
	return tolerations
}

func environment(cluster *spec.Cluster) []any {
	// The kubelet would expand $(NAME).
	variable := func(name, value string) table {
		return table{"name": name, "value": strings.ReplaceAll(value, "$", "$$")}
	}
	// The API's Service needs kube-proxy, which needs the node addresses that these programs set.
	// Pods on the host's network get the host's /etc/hosts, which has this name.
	env := []any{
		variable("KUBERNETES_SERVICE_HOST", cluster.InternalAPIName()),
		variable("KUBERNETES_SERVICE_PORT", strconv.Itoa(int(cluster.Spec.API.Port))),
	}
	if endpoint := cluster.Spec.CloudProvider.MetadataEndpoint; endpoint != "" {
		env = append(env, variable(program.MetadataEndpointVariable, endpoint))
	}
	if cluster.Spec.Proxy != nil {
		secret := table{"secretKeyRef": table{"name": proxyObjectName, "key": "url"}}
		env = append(env, table{"name": "HTTP_PROXY", "valueFrom": secret}, table{"name": "HTTPS_PROXY", "valueFrom": secret},
			variable("NO_PROXY", strings.Join(reachedDirectly(cluster), ",")))
	}
	return env
}

func reachedDirectly(cluster *spec.Cluster) []string {
	direct := []string{"localhost", "127.0.0.1", "169.254.169.254", cluster.InternalAPIName()}
	if endpoint, err := url.Parse(cluster.Spec.CloudProvider.MetadataEndpoint); err == nil && endpoint.Hostname() != "" {
		direct = append(direct, endpoint.Hostname())
	}
	if azure := cluster.Spec.Azure; azure != nil {
		direct = append(direct, azure.Network.CIDRs...)
	}
	return append(direct, cluster.Spec.Proxy.Except...)
}

// proxySecret keeps the proxy's password out of the pods' specs.
func proxySecret(proxy *spec.Proxy) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s, namespace: kube-system}\ndata: {url: %q}",
		proxyObjectName, base64.StdEncoding.EncodeToString([]byte(strings.TrimSpace(proxy.URL.Text()))))
}

func listAt(values table, program, key string) []any {
	settings, _ := values[program].(table)
	list, _ := settings[key].([]any)
	return slices.Clone(list)
}

// keepEntries puts before a list those of ours that it has no counterpart of.
func keepEntries(values table, key string, ours []any, same func(a, b table) bool) {
	theirs, isList := values[key].([]any)
	if len(ours) == 0 || !isList && values[key] != nil {
		return
	}
	ours = slices.DeleteFunc(ours, func(our any) bool {
		return slices.ContainsFunc(theirs, func(their any) bool {
			a, _ := our.(table)
			b, _ := their.(table)
			return same(a, b)
		})
	})
	values[key] = append(ours, theirs...)
}
