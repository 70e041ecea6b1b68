package addon

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/engine"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/deploy"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const valuesField = "spec.cloudProvider.values"

// chartObjects renders the chart without asking the cluster, so that the same spec gives the same objects.
func chartObjects(cluster *spec.Cluster, controlPlanes int) ([]*object, error) {
	own, err := loadChart()
	if err != nil {
		return nil, fmt.Errorf("loading Lazuli's chart: %w", err)
	}
	values, err := chartValues(cluster, controlPlanes, own.Values)
	if err != nil {
		return nil, fmt.Errorf("%s %w", valuesField, err)
	}
	scope, err := util.ToRenderValues(own, values, common.ReleaseOptions{Name: "lazuli", Namespace: metav1.NamespaceSystem, IsInstall: true}, nil)
	if err != nil {
		return nil, fmt.Errorf("spec.cloudProvider: %w", err)
	}
	files, err := engine.Render(own, scope)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", valuesField, err)
	}
	var documents []string
	if cluster.Spec.Proxy != nil {
		documents = append(documents, proxySecret(cluster.Spec.Proxy))
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasSuffix(name, ".yaml") {
			documents = append(documents, files[name])
		}
	}
	objects, err := origin{Chart, "spec.cloudProvider", cluster.Spec.CloudProvider.Values.Secret()}.parse(strings.Join(documents, "\n---\n"))
	for _, o := range objects {
		o.readsProxy = cluster.Spec.Proxy != nil && o.groupKind().Group == "apps"
	}
	return objects, err
}

func loadChart() (*chart.Chart, error) {
	var files []*archive.BufferedFile
	err := fs.WalkDir(deploy.Chart, "chart", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := deploy.Chart.ReadFile(name)
		files = append(files, &archive.BufferedFile{Name: strings.TrimPrefix(name, "chart/"), Data: data})
		return err
	})
	if err != nil {
		return nil, err
	}
	return loader.LoadFiles(files)
}
