package asset

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// The releases that are installed unless the spec names others. containerd's is of a line with long-term
// support, and runc and the plugins are those that it is built and tested with.
const (
	containerdVersion = "2.3.4"
	runcVersion       = "1.4.3"
	cniVersion        = "1.9.1"
	nerdctlVersion    = "2.3.5"
)

// Request names a download.
type Request struct {
	Name         spec.AssetName
	Architecture spec.Architecture
	// Version holds one of Kubernetes' programs at another release than the spec's.
	Version string
	// Static asks for the build of containerd that needs no recent C library.
	Static bool
}

// Release is a download, and where it comes from.
type Release struct {
	Name    spec.AssetName
	Version string
	// SHA256 is set if the spec gives it. Otherwise it is published beside the file.
	SHA256 string

	file, checksums location
	archive         bool
}

// location is a URL, and the file that stands for it if there is an offline folder.
type location struct{ url, path string }

func (l location) String() string { return cmp.Or(l.path, redacted(l.url)) }

// redacted leaves out a URL's password and query, which may be a signature.
func redacted(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "a URL that cannot be parsed"
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

// Resolve says where a download comes from. It takes no I/O.
func Resolve(c *spec.Cluster, request Request) (Release, error) {
	r := Release{Name: request.Name, Version: defaultVersion(request.Name, c.Spec.KubernetesVersion)}
	var override spec.AssetOverride
	for _, o := range c.Spec.Assets.Overrides {
		if o.Name != request.Name {
			continue
		}
		r.Version = cmp.Or(o.Version, r.Version)
		if cmp.Or(o.Architecture, spec.AMD64) == request.Architecture {
			override = o
		}
	}
	r.Version = cmp.Or(override.Version, r.Version)
	if held := strings.TrimPrefix(request.Version, "v"); held != "" && held != r.Version {
		// An override is one build of the spec's version.
		r.Version, override = held, spec.AssetOverride{}
	}
	file, checksums := usualURLs(request, r.Version)
	r.SHA256, r.archive = override.SHA256, strings.HasSuffix(file, "gz")
	switch assets := c.Spec.Assets; {
	case override.URL != "":
		r.file = locate(spec.Assets{Folder: assets.Folder}, override.URL)
	case file == "":
		return r, fmt.Errorf("%s has no usual URL; give its url and sha256 for %s in spec.assets.overrides", r.Name, request.Architecture)
	default:
		r.file, r.checksums = locate(assets, file), locate(assets, checksums)
	}
	return r, nil
}

func defaultVersion(name spec.AssetName, kubernetes string) string {
	switch name {
	case spec.AssetKubelet, spec.AssetKubeadm, spec.AssetKubectl:
		return kubernetes
	case spec.AssetCrictl:
		major, rest, _ := strings.Cut(kubernetes, ".")
		minor, _, _ := strings.Cut(rest, ".")
		return major + "." + minor + ".0"
	case spec.AssetContainerd:
		return containerdVersion
	case spec.AssetRunc:
		return runcVersion
	case spec.AssetCNI:
		return cniVersion
	case spec.AssetNerdctl:
		return nerdctlVersion
	default:
		return ""
	}
}

func usualURLs(request Request, version string) (file, checksums string) {
	github := func(repository string) string {
		return "https://github.com/" + repository + "/releases/download/v" + version + "/"
	}
	arch := string(request.Architecture)
	switch request.Name {
	case spec.AssetKubelet, spec.AssetKubeadm, spec.AssetKubectl:
		file = "https://dl.k8s.io/release/v" + version + "/bin/linux/" + arch + "/" + string(request.Name)
		return file, file + ".sha256"
	case spec.AssetContainerd:
		build := "containerd-"
		if request.Static {
			build += "static-"
		}
		file = github("containerd/containerd") + build + version + "-linux-" + arch + ".tar.gz"
		return file, file + ".sha256sum"
	case spec.AssetRunc:
		return github("opencontainers/runc") + "runc." + arch, github("opencontainers/runc") + "runc.sha256sum"
	case spec.AssetCNI:
		file = github("containernetworking/plugins") + "cni-plugins-linux-" + arch + "-v" + version + ".tgz"
		return file, file + ".sha256"
	case spec.AssetCrictl:
		file = github("kubernetes-sigs/cri-tools") + "crictl-v" + version + "-linux-" + arch + ".tar.gz"
		return file, file + ".sha256"
	case spec.AssetNerdctl:
		return github("containerd/nerdctl") + "nerdctl-" + version + "-linux-" + arch + ".tar.gz", github("containerd/nerdctl") + "SHA256SUMS"
	default:
		return "", ""
	}
}

// locate finds a URL's file in the mirror and the folder, which keep it under its host and path.
func locate(assets spec.Assets, address string) location {
	found := location{url: address}
	u, err := url.Parse(address)
	if err != nil {
		return found
	}
	relative := path.Join("/", u.Host, u.Path)
	if mirror, err := url.Parse(assets.Mirror); err == nil && assets.Mirror != "" {
		found.url = mirror.JoinPath(relative).String()
	}
	if assets.Folder != "" {
		found.path = path.Join(assets.Folder, relative)
	}
	return found
}
