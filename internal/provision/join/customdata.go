package join

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"mime"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	// MaxCustomData is Azure's limit, in bytes before base64.
	MaxCustomData = 65535

	bootFile = "/etc/lazuli/boot.json"
	boundary = "lazuli-part"
	// cloud-init runs scripts in the order of their names, so ours comes after the user's and after runcmd.
	ownPart = "zz-lazuli-boot"
)

var (
	//go:embed scripts/install.sh
	installScript string
	//go:embed scripts/boot.sh
	bootScript string
	//go:embed scripts/lazuli-boot.service
	bootUnit string

	unsafeInName = regexp.MustCompile(`[^\w.-]`)
	// plainText passes through cloud-init's MIME parser unchanged.
	plainText = regexp.MustCompile(`^[\t\n -~]*$`)
)

// CustomData returns a machine's data for cloud-init, not yet in base64. The same input gives the same bytes.
//
// Our part is a script, which no cloud-config of the user's is merged with.
func CustomData(boot Boot, extra []spec.UserData) ([]byte, error) {
	script, err := boot.script()
	if err != nil {
		return nil, fmt.Errorf("custom data of group %s: %w", boot.Group, err)
	}
	var data bytes.Buffer
	fmt.Fprintf(&data, "Content-Type: multipart/mixed; boundary=%q\nMIME-Version: 1.0\n", boundary)
	for i, part := range extra {
		kind, _, err := mime.ParseMediaType(part.Type)
		if err != nil || !strings.HasPrefix(kind, "text/") {
			return nil, fmt.Errorf("group %s: userData %q has the type %q; use one of cloud-init's, such as text/cloud-config or text/x-shellscript", boot.Group, part.Name, part.Type)
		}
		if part.Content.Secret() {
			return nil, fmt.Errorf("group %s: userData %q comes from env or secretRef, and custom data holds no secret; deliver it with node.files", boot.Group, part.Name)
		}
		// The number keeps the parts in order, and their names apart from each other's and from ours.
		writePart(&data, fmt.Sprintf("%03d-%.100s", i+1, unsafeInName.ReplaceAllString(part.Name, "_")), kind, part.Content.Inline)
	}
	writePart(&data, ownPart, "text/x-shellscript", script)
	fmt.Fprintf(&data, "\n--%s--\n", boundary)
	if data.Len() <= MaxCustomData {
		return data.Bytes(), nil
	}

	packed, err := compress(data.Bytes())
	if err == nil && len(packed) > MaxCustomData {
		return nil, fmt.Errorf("group %s: custom data is %d bytes even when compressed, and Azure takes %d; shorten machines.userData, or deliver large files with node.files",
			boot.Group, len(packed), MaxCustomData)
	}
	return packed, err
}

func writePart(data *bytes.Buffer, name, kind, content string) {
	encoding := "7bit"
	if !plainText.MatchString(content) || strings.Contains(content, "--"+boundary) {
		var lines strings.Builder
		for line := range slices.Chunk([]byte(content), 57) {
			lines.WriteString(base64.StdEncoding.EncodeToString(line) + "\n")
		}
		encoding, content = "base64", lines.String()
	}
	fmt.Fprintf(data, "\n--%s\nContent-Type: %s; charset=\"utf-8\"\nContent-Transfer-Encoding: %s\nContent-Disposition: attachment; filename=%q\n\n%s",
		boundary, kind, encoding, name, content)
}

func compress(data []byte) ([]byte, error) {
	var packed bytes.Buffer
	writer, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	if err != nil {
		return nil, err
	}
	if _, err := writer.Write(data); err != nil {
		return nil, err
	}
	err = writer.Close()
	return packed.Bytes(), err
}

// script returns our part. Values reach it only as quoted variables.
func (b Boot) script() (string, error) {
	if err := b.check(); err != nil {
		return "", err
	}
	settings, err := json.MarshalIndent(b, "", "  ")
	if err != nil {
		return "", err
	}
	source, err := url.Parse(b.LazuliURL)
	if err != nil {
		return "", err
	}
	proxy := ""
	if through, err := b.proxyFor(source); err != nil {
		return "", fmt.Errorf("proxy.url: %w", err)
	} else if through != nil {
		proxy = through.String()
	}
	values := fmt.Sprintf("url=%s\nsha256=%s\nproxy=%s\n", shellescape.Quote(b.LazuliURL), shellescape.Quote(strings.ToLower(b.LazuliSHA256)), shellescape.Quote(proxy))
	// Neither JSON nor a URL can hold a line break, so nothing here can end a here-document.
	return strings.NewReplacer("@SETTINGS@\n", string(settings)+"\n", "@BOOT@\n", values+bootScript, "@UNIT@\n", bootUnit).Replace(installScript), nil
}
