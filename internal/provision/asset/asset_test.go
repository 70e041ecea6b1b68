package asset

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/golden"
)

const kubeletPath = "/dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubelet"

// mirror serves files, and is the cluster's only source.
type mirror struct {
	cluster *spec.Cluster
	cache   string

	mu       sync.Mutex
	files    map[string]string
	requests map[string]int
	// intercept answers a request in place of the mirror, if it returns true.
	intercept func(w http.ResponseWriter, path string, number int) bool
}

func newMirror(t *testing.T) *mirror {
	t.Helper()
	t.Parallel()
	m := &mirror{cache: t.TempDir(), requests: map[string]int{}, files: map[string]string{kubeletPath: "kubelet", kubeletPath + ".sha256": digest("kubelet")}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.requests[r.URL.Path]++
		content, found := m.files[r.URL.Path]
		switch {
		case m.intercept != nil && m.intercept(w, r.URL.Path, m.requests[r.URL.Path]):
		case found:
			fmt.Fprint(w, content)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	m.cluster = &spec.Cluster{Spec: spec.ClusterSpec{KubernetesVersion: "1.34.3", Assets: spec.Assets{Mirror: server.URL}}}
	return m
}

func (m *mirror) store() *Store { return NewStore(Options{Cache: m.cache}) }

func (m *mirror) programs(ctx context.Context, s *Store, name spec.AssetName, names ...string) (Programs, error) {
	release, err := Resolve(m.cluster, Request{Name: name, Architecture: spec.AMD64})
	if err != nil {
		return Programs{}, err
	}
	return s.Programs(ctx, release, names...)
}

// override serves content for an asset at a URL of its own.
func (m *mirror) override(name spec.AssetName, content string) {
	m.files["/own"] = content
	m.cluster.Spec.Assets.Overrides = []spec.AssetOverride{{Name: name, URL: m.cluster.Spec.Assets.Mirror + "/own", SHA256: digest(content)}}
}

func digest(content string) string { return host.Digest([]byte(content)) }

func contents(t *testing.T, programs Programs, err error) string {
	t.Helper()
	if err != nil {
		return err.Error()
	}
	var all []string
	for _, file := range programs.Files {
		content, _ := os.ReadFile(file.Path)
		if file.SHA256 != digest(string(content)) || file.Size != int64(len(content)) {
			t.Errorf("%+v holds %q", file, content)
		}
		all = append(all, file.Name+"="+string(content))
	}
	return strings.Join(all, " ")
}

type member struct {
	tar.Header
	content string
}

func program(name, content string) member {
	return member{tar.Header{Name: name, Mode: 0o755}, content}
}

func pack(t *testing.T, gzipped bool, members ...member) string {
	t.Helper()
	var plain, packed bytes.Buffer
	archive := tar.NewWriter(&plain)
	for _, m := range members {
		m.Size = int64(len(m.content))
		if err := archive.WriteHeader(&m.Header); err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(archive, m.content)
	}
	archive.Close()
	if !gzipped {
		return plain.String()
	}
	zipper := gzip.NewWriter(&packed)
	fmt.Fprint(zipper, plain.String())
	zipper.Close()
	return packed.String()
}

func TestUsualURLs(t *testing.T) {
	c := &spec.Cluster{Spec: spec.ClusterSpec{KubernetesVersion: "1.34.3"}}
	var all strings.Builder
	for _, arch := range []spec.Architecture{spec.AMD64, spec.ARM64} {
		for _, name := range []spec.AssetName{"kubelet", "kubeadm", "kubectl", "containerd", "runc", "cni-plugins", "crictl", "nerdctl", "lazuli"} {
			r, err := Resolve(c, Request{Name: name, Architecture: arch, Static: arch == spec.ARM64})
			if err != nil {
				fmt.Fprintln(&all, err)
				continue
			}
			fmt.Fprintf(&all, "%s\n  %s\n", r.file, r.checksums)
		}
	}
	golden.Check(t, "urls.txt", all.String())
}

func TestAnOverrideIsForOneArchitectureAndVersion(t *testing.T) {
	c := &spec.Cluster{Spec: spec.ClusterSpec{KubernetesVersion: "1.34.3", Assets: spec.Assets{Mirror: "https://mirror.example/base/", Overrides: []spec.AssetOverride{
		{Name: spec.AssetKubelet, URL: "https://own.example/kubelet", SHA256: "pin"}, {Name: spec.AssetRunc, Version: "9.9.9", SHA256: "pin"},
	}}}}
	for request, want := range map[Request]string{
		{Name: "kubelet", Architecture: "amd64"}:                     "https://own.example/kubelet pin",
		{Name: "kubelet", Architecture: "amd64", Version: "v1.34.3"}: "https://own.example/kubelet pin",
		{Name: "kubelet", Architecture: "amd64", Version: "v1.33.4"}: "https://mirror.example/base/dl.k8s.io/release/v1.33.4/bin/linux/amd64/kubelet ",
		{Name: "runc", Architecture: "arm64"}:                        "https://mirror.example/base/github.com/opencontainers/runc/releases/download/v9.9.9/runc.arm64 ",
	} {
		if r, err := Resolve(c, request); err != nil || r.file.url+" "+r.SHA256 != want {
			t.Errorf("%+v gives %+v, %v; want %s", request, r, err, want)
		}
	}
}

func TestOneDownloadServesAllHostsAndLaterRuns(t *testing.T) {
	m := newMirror(t)
	fetch := func(s *Store) {
		programs, err := m.programs(t.Context(), s, spec.AssetKubelet)
		if got := contents(t, programs, err); got != "kubelet=kubelet" {
			t.Error(got)
		}
	}
	var hosts sync.WaitGroup
	shared := m.store()
	for range 8 {
		hosts.Go(func() { fetch(shared) })
	}
	hosts.Wait()
	fetch(m.store())
	if files, sums := m.requests[kubeletPath], m.requests[kubeletPath+".sha256"]; files != 1 || sums != 2 {
		t.Errorf("%d downloads and %d of the checksum, want 1 and 2", files, sums)
	}

	if err := os.WriteFile(filepath.Join(m.cache, digest("kubelet")), []byte("damaged"), 0o600); err != nil {
		t.Fatal(err)
	}
	fetch(m.store())
}

func TestDownloadsThatFail(t *testing.T) {
	answer := func(write func(http.ResponseWriter)) func(*mirror) {
		return func(m *mirror) {
			m.intercept = func(w http.ResponseWriter, path string, number int) bool {
				if path == kubeletPath && number == 1 {
					write(w)
				}
				return path == kubeletPath && number == 1
			}
		}
	}
	length := func(size int64) func(*mirror) {
		return answer(func(w http.ResponseWriter) { w.Header().Set("Content-Length", strconv.FormatInt(size, 10)) })
	}
	for name, c := range map[string]struct {
		change   func(*mirror)
		want     string
		requests int
	}{
		"other content":  {func(m *mirror) { m.files[kubeletPath] = "other" }, "its SHA-256 is " + digest("other"), 1},
		"missing":        {func(m *mirror) { delete(m.files, kubeletPath) }, "404 Not Found; check the version", 1},
		"a web page":     {func(m *mirror) { m.files[kubeletPath+".sha256"] = "<html>" }, "holds no SHA-256 of kubelet", 0},
		"a huge list":    {func(m *mirror) { m.files[kubeletPath+".sha256"] = strings.Repeat("a", 2<<20) }, "the limit is 1 MiB", 0},
		"too large":      {length(3 << 30), "the limit is 2048 MiB", 1},
		"cut short once": {length(7), "kubelet=kubelet", 2},
		"busy once":      {answer(func(w http.ResponseWriter) { w.WriteHeader(http.StatusServiceUnavailable) }), "kubelet=kubelet", 2},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMirror(t)
			c.change(m)
			m.cluster.Spec.Assets.Mirror = strings.Replace(m.cluster.Spec.Assets.Mirror, "//", "//user:hush@", 1) + "?sig=hush"
			programs, err := m.programs(t.Context(), m.store(), spec.AssetKubelet)
			if got := contents(t, programs, err); !strings.Contains(got, c.want) || strings.Contains(got, "hush") || m.requests[kubeletPath] != c.requests {
				t.Errorf("got %q after %d requests, want %q after %d", got, m.requests[kubeletPath], c.want, c.requests)
			}
			if kept, _ := os.ReadDir(m.cache); err != nil && len(kept) > 0 {
				t.Errorf("the cache holds %v", kept)
			}
		})
	}
}

func TestAFolderDownloadsNothing(t *testing.T) {
	m := newMirror(t)
	m.cluster.Spec.Assets.Folder = t.TempDir()
	file := m.cluster.Spec.Assets.Folder + kubeletPath
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ path, content, want string }{
		{file, "damaged", file + ".sha256 does not exist"},
		{file + ".sha256", digest("local"), "its SHA-256 is"},
		{file, "local", "kubelet=local"},
	} {
		if err := os.WriteFile(c.path, []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		programs, err := m.programs(t.Context(), m.store(), spec.AssetKubelet)
		if got := contents(t, programs, err); !strings.Contains(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
	if len(m.requests) > 0 {
		t.Errorf("requests: %v", m.requests)
	}
}

func TestChecksumFiles(t *testing.T) {
	sum, other := digest("a"), digest("b")
	for list, want := range map[string]string{
		sum:                                      sum,
		"\ufeff" + strings.ToUpper(sum) + "\r\n": sum,
		sum + " *./dist/runc.arm64\n":            sum,
		"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n" + other + "  runc.amd64\n" + sum + "  runc.arm64\n": sum,
		other + "  runc.amd64\n": "",
		sum[1:]:                  "",
	} {
		if got := findChecksum([]byte(list), "runc.arm64"); got != want {
			t.Errorf("%q gives %q, want %q", list, got, want)
		}
	}
}

func TestUnpacking(t *testing.T) {
	outside := t.TempDir()
	odd := pack(t, true,
		program("./bridge", "1"), program("../../up", "2"), program(outside+"/absolute", "3"), program("-flag", "4"), program("two\nlines", "5"),
		member{tar.Header{Name: "LICENSE", Mode: 0o644}, "6"},
		member{Header: tar.Header{Name: "link", Mode: 0o777, Typeflag: tar.TypeSymlink, Linkname: outside}}, program("link/through", "7"))
	for name, c := range map[string]struct {
		archive string
		names   []string
		want    string
	}{
		"all":     {odd, nil, "bridge=1 up=2 absolute=3 through=7"},
		"one":     {odd, []string{"bridge"}, "bridge=1"},
		"a link":  {odd, []string{"link"}, "it holds no program link"},
		"twice":   {pack(t, true, program("a/x", "1"), program("b/x", "2")), nil, "it holds x twice"},
		"empty":   {pack(t, true), nil, "it holds no programs"},
		"no gzip": {"text", nil, "is not a .tar.gz"},
		"cut":     {odd[:len(odd)/2], nil, "unexpected EOF"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMirror(t)
			m.override(spec.AssetCNI, c.archive)
			programs, err := m.programs(t.Context(), m.store(), spec.AssetCNI, c.names...)
			if got := contents(t, programs, err); got != c.want && (err == nil || !strings.Contains(got, c.want)) {
				t.Errorf("got %q, want %q", got, c.want)
			}
			for _, file := range programs.Files {
				if filepath.Dir(filepath.Dir(file.Path)) != m.cache {
					t.Errorf("%s is outside its folder", file.Path)
				}
			}
			if written, _ := os.ReadDir(outside); len(written) > 0 {
				t.Errorf("written outside the cache: %v", written)
			}
		})
	}
}

func TestImageArchives(t *testing.T) {
	m := newMirror(t)
	docker := program("./manifest.json", `[{"RepoTags": ["busybox:1", "r.example/a:2"]}]`)
	oci := program("index.json", `{"manifests": [{"annotations": {"io.containerd.image.name": "r.example/b:3"}}, {}]}`)
	for content, want := range map[string][]string{
		pack(t, false, docker):              {"docker.io/library/busybox:1", "r.example/a:2"},
		pack(t, true, docker, oci):          {"r.example/b:3"},
		pack(t, false, program("file", "")): nil,
		"text":                              nil,
	} {
		m.files["/images.tar"] = content
		source := spec.ImageArchive{URL: m.cluster.Spec.Assets.Mirror + "/images.tar?sig=hush", SHA256: digest(content)}
		before := m.requests["/images.tar"]
		if name, sum, err := m.store().IdentifyArchive(t.Context(), m.cluster, source); name != "images.tar" || sum != source.SHA256 || m.requests["/images.tar"] != before {
			t.Errorf("identified as %q, %q, %v, or downloaded for that", name, sum, err)
		}
		got, err := m.store().Archive(t.Context(), m.cluster, source)
		if !slices.Equal(got.Images, want) || (err != nil) != (want == nil) || got.Gzipped != (content[0] == 0x1f) {
			t.Errorf("got %+v, %v; want %q", got, err, want)
		}
	}
}

func TestFullImageName(t *testing.T) {
	for name, want := range map[string]string{
		"busybox":                 "docker.io/library/busybox:latest",
		"team/app:1":              "docker.io/team/app:1",
		"index.docker.io/busybox": "docker.io/library/busybox:latest",
		"localhost/app":           "localhost/app:latest",
		"host:5000/app":           "host:5000/app:latest",
		"r.example/app:1@sha256:": "r.example/app@sha256:",
	} {
		if got := FullImageName(name); got != want {
			t.Errorf("%s gives %s, want %s", name, got, want)
		}
	}
}
