package operator

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const giveReference = "put it in a Secret of this namespace, and give secretRef"

var (
	// credentialField matches the fields that hold nothing but a credential.
	credentialField = regexp.MustCompile(`^spec\.(azure\.login|ssh\.(privateKey|passphrase|sudoPassword)|apiServer\.encryptionConfig|openTofu\.secrets\[.*)$|\.registries\[\d+]\.password$`)
	cloudPassword   = regexp.MustCompile(`(?i)aadClient(Secret|CertPassword)`)
	// remoteModule matches a URL, Git's user@host:path, and the address of a registry or a known host, with or without a getter::.
	remoteModule = regexp.MustCompile(`^((git|hg|s3|gcs|https?)::)?((https?|ssh|git|oci)://[^/]|[\w.-]+@[\w.-]+:)|^((git|s3|gcs)::)?\w[\w-]*\.[\w.-]*\w(:\d+)?/\w|^\w[\w-]*/[\w-]+/\w+(//|$)`)
	urlLogin     = regexp.MustCompile(`(?i)https?://[^/]*@|[?&](sshkey|aws_access_key_secret)=`)
)

// confine reports what would read the Job's own files, environment or identity, and credentials that are in the object itself.
func confine(c *spec.Cluster) (problems spec.Problems) {
	refuse := func(path, message string) {
		problems = append(problems, spec.Problem{Path: byGroupName(c, path), Message: message})
	}
	secretFiles := secretContents(c)
	for path, source := range c.Sources() {
		switch {
		case source.File != "":
			refuse(path+".file", "would be a file of the Job's; give the text inline, or "+giveReference)
		case source.Env != "":
			refuse(path+".env", "would be a variable of the Job's; "+giveReference)
		case source.Inline != "" && (secretFiles[source] || isCredential(path, source)):
			refuse(path+".inline", "is a secret, which all who may read this object would see; "+giveReference)
		}
	}
	s := &c.Spec
	if s.Assets.Folder != "" {
		refuse("spec.assets.folder", "would be a folder of the Job's; serve it at a URL, and give assets.mirror")
	}
	for i, archive := range s.Images.Archives {
		if archive.File != "" {
			refuse(fmt.Sprintf("spec.images.archives[%d].file", i), "would be a file of the Job's; give url and sha256")
		}
	}
	switch tofu := s.OpenTofu; {
	case tofu == nil:
	case !remoteModule.MatchString(tofu.Module):
		refuse("spec.openTofu.module", "would be a folder of the Job's; give an address, such as git::https://example.com/infra.git//aws?ref=v1")
	case urlLogin.MatchString(tofu.Module):
		refuse("spec.openTofu.module", "holds a login, which all who may read this object would see; give that in openTofu.env, by secretRef")
	}
	switch {
	case s.Azure != nil && s.Azure.Login == nil:
		refuse("spec.azure.login", "is missing, and a Job has no login of its own; "+giveReference)
	case s.Azure == nil && s.SSH.PrivateKey == nil:
		refuse("spec.ssh.privateKey", "is missing, and a Job has no key of its own; "+giveReference)
	}
	return problems
}

// secretContents returns the content of each file that is marked secret.
func secretContents(c *spec.Cluster) map[*spec.Source]bool {
	marked := map[*spec.Source]bool{}
	lists := [][]spec.File{c.Spec.Node.Files}
	for _, group := range c.Spec.InstanceGroups {
		lists = append(lists, group.Node.Files)
	}
	for _, files := range lists {
		for i := range files {
			marked[&files[i].Content] = files[i].Secret
		}
	}
	return marked
}

func isCredential(path string, source *spec.Source) bool {
	switch {
	case source.Sensitive:
		return true
	case path == "spec.proxy.url":
		return strings.Contains(source.Inline, "@")
	case path == "spec.cloudProvider.config":
		return cloudPassword.MatchString(source.Inline)
	}
	return credentialField.MatchString(path)
}

var groupIndex = regexp.MustCompile(`^spec\.instanceGroups\[(\d+)]`)

// byGroupName names a group in a path, since an InstanceGroup object has no index that its author would know.
func byGroupName(c *spec.Cluster, path string) string {
	found := groupIndex.FindStringSubmatch(path)
	if found == nil {
		return path
	}
	i, _ := strconv.Atoi(found[1]) // It is digits.
	return fmt.Sprintf("group %q: %s", c.Spec.InstanceGroups[i].Name, strings.TrimPrefix(path, found[0]+"."))
}
