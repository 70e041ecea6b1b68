package join

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"math/rand/v2"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/mail"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

var testSources = Sources{
	Authority: "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n",
	LazuliURL: "https://files.example.com/lazuli", LazuliSHA256: host.Digest([]byte("test")),
	BundleURL: "https://account.blob.example.com/cluster/bundle", ClientID: "client", JoinAddress: balancerAddress,
}

type part struct{ Name, Content string }

// partsOf reads custom data as cloud-init does.
func partsOf(t *testing.T, data []byte) []part {
	t.Helper()
	if unpacked, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		data = must(io.ReadAll(unpacked))
	}
	var parts []part
	for reader := multipart.NewReader(must(mail.ReadMessage(bytes.NewReader(data))).Body, boundary); ; {
		next, err := reader.NextPart()
		if errors.Is(err, io.EOF) {
			return parts
		}
		check(t, err)
		var content io.Reader = next
		if next.Header.Get("Content-Transfer-Encoding") == "base64" {
			content = base64.NewDecoder(base64.StdEncoding, next)
		}
		parts = append(parts, part{next.FileName(), string(must(io.ReadAll(content)))})
	}
}

func script(name, content string) spec.UserData {
	return spec.UserData{Name: name, Type: "text/x-shellscript", Content: spec.Source{Inline: content}}
}

func TestCustomDataIsSmallAndHoldsNoSecret(t *testing.T) {
	c, sources := testCluster(), testSources
	sources.Authority = authorities().Kubernetes.Cert
	c.Spec.Proxy = &spec.Proxy{URL: spec.Source{Inline: "http://user:secret-proxy@proxy.example.com"}, Except: []string{".example.com"}}
	for _, group := range c.Spec.InstanceGroups {
		data := must(CustomData(must(NewBoot(c, &group, sources)), nil))
		if secrets := secretsIn([]byte(partsOf(t, data)[0].Content)); len(secrets) > 0 || len(data) > 8<<10 {
			t.Errorf("that of %s has %d bytes, and holds %v", group.Name, len(data), secrets)
		}
	}
}

func TestCustomDataRefusesSecrets(t *testing.T) {
	for reason, change := range map[string]func(*spec.Cluster, *Sources){
		"has a login or a query": func(_ *spec.Cluster, s *Sources) { s.LazuliURL += "?sig=secret-signature" },
		"holds a private key":    func(_ *spec.Cluster, s *Sources) { s.Authority += authorities().Kubernetes.Key },
		"proxy.url holds a login": func(c *spec.Cluster, _ *Sources) {
			c.Spec.Proxy = &spec.Proxy{URL: spec.Source{Inline: "http://user:secret-proxy@proxy.example.com"}}
		},
	} {
		c, sources := testCluster(), testSources
		change(c, &sources)
		_, err := NewBoot(c, c.Group("web"), sources)
		if wantError(t, err, reason); len(secretsIn([]byte(err.Error()))) > 0 {
			t.Errorf("the error repeats a secret: %v", err)
		}
	}
	c, secret := testCluster(), script("login", "secret-part")
	secret.Content.Sensitive = true
	_, err := CustomData(must(NewBoot(c, c.Group("web"), testSources)), []spec.UserData{secret})
	wantError(t, err, "deliver it with node.files")
}

func TestUserDataArrivesUnchangedWithinTheLimit(t *testing.T) {
	c := testCluster()
	boot := must(NewBoot(c, c.Group("web"), testSources))
	extra := []spec.UserData{
		script("a\"\nContent-Type: x", "#!/bin/sh\n--"+boundary+"--\n"), script("../"+ownPart, "caf\u00e9\r\n\x00"), script("long", strings.Repeat("echo again\n", 20000)),
	}
	data := must(CustomData(boot, extra))
	want := []part{
		{"001-a__Content-Type__x", extra[0].Content.Inline}, {"002-.._" + ownPart, extra[1].Content.Inline}, {"003-long", extra[2].Content.Inline},
		{ownPart, must(boot.script())},
	}
	if diff := cmp.Diff(want, partsOf(t, data)); diff != "" || len(data) > MaxCustomData {
		t.Errorf("%d bytes (-want +got):\n%s", len(data), diff)
	}

	noise := make([]byte, MaxCustomData)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	_, err := CustomData(boot, []spec.UserData{script("noise", hex.EncodeToString(noise))})
	wantError(t, err, "Azure takes 65535")
}

// The scripts run for real, under a folder, with a stand-in for systemctl.
func TestBootScriptsTakeHostileTextAsText(t *testing.T) {
	const (
		hostile = `'$(touch${IFS}ran)';touch${IFS}ran;"`
		program = "#!/bin/sh\necho \"$@\" >arguments\n[ -e succeed ]\n"
	)
	var served atomic.Pointer[string]
	var downloads atomic.Int32
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if downloads.Add(1); r.URL.Path == "/"+hostile {
			_, _ = io.WriteString(w, *served.Load())
		}
	}))
	defer mirror.Close()

	c, sources := testCluster(), testSources
	sources.LazuliURL, sources.LazuliSHA256 = mirror.URL+"/"+hostile, strings.ToUpper(host.Digest([]byte(program)))
	boot := must(NewBoot(c, c.Group("web"), sources))
	boot.Cluster = "\nEND\ntouch ran\n@BOOT@\n`touch ran`" + hostile

	root := t.TempDir()
	check(t, os.WriteFile(filepath.Join(root, "systemctl"), []byte("#!/bin/sh\necho \"$@\" >>units\n"), 0o700))
	check(t, os.WriteFile(filepath.Join(root, "part"), []byte(partsOf(t, must(CustomData(boot, nil)))[0].Content), 0o700))
	run := func(script string) error {
		command := exec.CommandContext(t.Context(), "sh", filepath.Join(root, script), root)
		command.Dir, command.Env = root, []string{"PATH=" + root + ":" + os.Getenv("PATH")}
		if output, err := command.CombinedOutput(); err != nil {
			return errors.Join(err, errors.New(string(output)))
		}
		return nil
	}
	read := func(name string) string { return string(must(os.ReadFile(filepath.Join(root, name)))) }
	exists := func(name string) bool { _, err := os.Stat(filepath.Join(root, name)); return err == nil }

	check(t, run("part"))
	if diff := cmp.Diff(boot, must(readBoot(root+bootFile))); diff != "" || !strings.Contains(read("units"), "start --no-block lazuli-boot.service") {
		t.Fatalf("systemctl was told %q, and the boot file (-want +got):\n%s", read("units"), diff)
	}

	served.Store(new("#!/bin/sh\ntouch ran\n"))
	wantError(t, run("etc/lazuli/boot.sh"), "does not have the SHA-256")
	served.Store(new(program))
	if err := run("etc/lazuli/boot.sh"); err == nil || exists("etc/lazuli/booted") {
		t.Error("a failed `node up` counts as a finished boot")
	}
	check(t, os.WriteFile(filepath.Join(root, "succeed"), nil, 0o600))
	check(t, run("etc/lazuli/boot.sh"))
	if got := read("arguments"); got != "node up --boot "+root+bootFile+"\n" || !exists("etc/lazuli/booted") || exists("ran") || downloads.Load() != 2 {
		t.Errorf("lazuli ran with %q after %d downloads; booted is %t, and text was run: %t", got, downloads.Load(), exists("etc/lazuli/booted"), exists("ran"))
	}
}
