package spec

import (
	"iter"
	"regexp"
	"strings"
)

// hidden stands for inline text in a Redacted cluster. Validate refuses it, so that it never replaces the real text.
const hidden = "(hidden by lazuli)"

// Text returns the text of a resolved Source, or "" for nil.
func (s *Source) Text() string {
	if s == nil {
		return ""
	}
	return s.Inline
}

// Secret reports whether the text comes, or came, from env or secretRef, or is marked sensitive.
func (s *Source) Secret() bool {
	return s != nil && (s.Sensitive || s.Env != "" || s.SecretRef != nil)
}

// Sources yields every Source that is set, with its field's path.
func (c *Cluster) Sources() iter.Seq2[string, *Source] {
	return func(yield func(string, *Source) bool) {
		for _, use := range c.sources() {
			if !yield(string(use.at), use.source) {
				return
			}
		}
	}
}

// Redacted returns a copy for printing, without the inline text of any field that may hold a secret.
func (c *Cluster) Redacted() *Cluster {
	c = c.DeepCopy()
	if c == nil {
		return nil
	}
	// kubectl keeps a copy of the whole spec in an annotation.
	c.Annotations, c.ManagedFields = nil, nil
	for _, use := range c.sources() {
		if use.source.Inline != "" && (use.private || use.source.Secret()) {
			use.source.Inline = hidden
		}
	}
	for i := range c.Spec.Assets.Overrides {
		hideQuery(&c.Spec.Assets.Overrides[i].URL)
	}
	for i := range c.Spec.Images.Archives {
		hideQuery(&c.Spec.Images.Archives[i].URL)
	}
	if tofu := c.Spec.OpenTofu; tofu != nil {
		tofu.Module = moduleSecret.ReplaceAllString(tofu.Module, "${1}"+hidden)
		tofu.Module = moduleLogin.ReplaceAllString(tofu.Module, "${1}"+hidden+"@")
	}
	return c
}

// A module's address may hold a login, or a key in its query.
var (
	moduleLogin  = regexp.MustCompile(`(https?://)[^/]*@`)
	moduleSecret = regexp.MustCompile(`(?i)([?&]\w*(?:key|secret|token|sig)\w*=)[^&]*`)
)

// hideQuery is for the signature that lets a URL into a storage account.
func hideQuery(url *string) {
	if base, _, found := strings.Cut(*url, "?"); found {
		*url = base + "?" + hidden
	}
}

// sourceUse is a Source, and what its field expects of it.
type sourceUse struct {
	at      fieldPath
	source  *Source
	syntax  syntax
	private bool
}

type sourceUses []sourceUse

func (u *sourceUses) public(at fieldPath, source *Source, syntax syntax) {
	if source != nil {
		*u = append(*u, sourceUse{at, source, syntax, false})
	}
}

func (u *sourceUses) private(at fieldPath, source *Source, syntax syntax) {
	if source != nil {
		*u = append(*u, sourceUse{at, source, syntax, true})
	}
}

func (c *Cluster) sources() sourceUses {
	var u sourceUses
	s := &c.Spec
	if s.Azure != nil {
		u.private("spec.azure.login", s.Azure.Login, cloudConfig)
		u.public("spec.azure.adminKey", &s.Azure.AdminKey, publicKey)
	}
	if s.OpenTofu != nil {
		u.public("spec.openTofu.values", s.OpenTofu.Values, yamlObject)
		u.variables("spec.openTofu.secrets", s.OpenTofu.Secrets)
		u.variables("spec.openTofu.env", s.OpenTofu.Env)
	}
	u.private("spec.ssh.privateKey", s.SSH.PrivateKey, privateKey)
	u.private("spec.ssh.passphrase", s.SSH.Passphrase, oneLine)
	u.private("spec.ssh.sudoPassword", s.SSH.SudoPassword, oneLine)
	u.public("spec.ssh.knownHosts", s.SSH.KnownHosts, plainText)
	u.public("spec.network.manifest", s.Network.Manifest, manifest)
	if s.CloudProvider != nil {
		u.private("spec.cloudProvider.config", s.CloudProvider.Config, cloudConfig)
		u.private("spec.cloudProvider.values", s.CloudProvider.Values, yamlObject)
	}
	for i := range s.Addons {
		u.private(specPath.item("addons", i).child("manifest"), &s.Addons[i].Manifest, manifest)
	}
	u.private("spec.apiServer.encryptionConfig", s.APIServer.EncryptionConfig, yamlObject)
	u.public("spec.apiServer.authenticationConfig", s.APIServer.AuthenticationConfig, yamlObject)
	u.public("spec.apiServer.auditPolicy", s.APIServer.AuditPolicy, yamlObject)
	u.public("spec.scheduler.config", s.Scheduler.Config, yamlObject)
	u.public("spec.kubeProxy.config", s.KubeProxy.Config, yamlObject)
	for i := range s.Patches {
		u.public(specPath.item("patches", i).child("patch"), &s.Patches[i].Patch, yamlObject)
	}
	if s.Proxy != nil {
		u.private("spec.proxy.url", &s.Proxy.URL, proxyURL)
	}
	u.node("spec.node", &s.Node)
	for i := range s.InstanceGroups {
		group, at := &s.InstanceGroups[i], groupsPath.index(i)
		u.node(at.child("node"), &group.Node)
		if group.Machines != nil {
			for j := range group.Machines.UserData {
				u.public(at.item("machines.userData", j).child("content"), &group.Machines.UserData[j].Content, plainText)
			}
		}
	}
	return u
}

func (u *sourceUses) node(at fieldPath, n *Node) {
	u.public(at.child("kubelet.config"), n.Kubelet.Config, yamlObject)
	u.private(at.child("containerd.config"), n.Containerd.Config, tomlTable)
	for i, registry := range n.Containerd.Registries {
		u.public(at.item("containerd.registries", i).child("ca"), registry.CA, certificates)
		u.private(at.item("containerd.registries", i).child("password"), registry.Password, plainValue)
	}
	for i := range n.Files {
		*u = append(*u, sourceUse{at.item("files", i).child("content"), &n.Files[i].Content, verbatim, n.Files[i].Secret})
	}
	for i := range n.Hooks {
		u.variables(at.item("hooks", i).child("env"), n.Hooks[i].Env)
	}
	for i := range n.StaticPods {
		u.public(at.item("staticPods", i).child("manifest"), &n.StaticPods[i].Manifest, pod)
	}
}

func (u *sourceUses) variables(at fieldPath, variables []EnvVar) {
	for i := range variables {
		u.private(at.index(i).child("value"), &variables[i].Value, plainValue)
	}
}
