package spec

import "slices"

var (
	releaseName = newForm(`\d+\.\d+\.\d+([-+][\w.+-]+)?`, "a whole release, such as 2.1.4")
	proxyExcept = newForm(`[\w.*:/\[\]-]+`, "one name, domain, address or range")
)

func (ps *Problems) supply(s *ClusterSpec) {
	const unseen = "with azure, whose machines fetch what they need themselves; serve it at a URL, and"
	ps.baseURL("spec.assets.mirror", s.Assets.Mirror)
	if s.Assets.Folder != "" && s.Azure != nil {
		ps.add("spec.assets.folder", "has no effect %s give assets.mirror", unseen)
	}
	ps.useless("spec.assets.mirror", s.Assets.Mirror != "" && s.Assets.Folder != "" && s.Azure == nil, "beside folder, with which nothing is downloaded")
	ps.overrides(s)
	seen := taken{}
	for i, remap := range s.Images.Remap {
		at := specPath.item("images.remap", i)
		ps.match(at.child("from"), remap.From, imagePath)
		ps.match(at.child("to"), remap.To, imagePath)
		ps.unique(seen, at.child("from"), remap.From)
	}
	for i, archive := range s.Images.Archives {
		at := specPath.item("images.archives", i)
		ps.download(at, archive.URL, archive.SHA256)
		if (archive.File == "") == (archive.URL == "") {
			ps.add(at, "needs one of file and url")
		}
		if archive.File != "" && s.Azure != nil {
			ps.add(at.child("file"), "has no effect %s give url and sha256", unseen)
		}
		if j := slices.Index(archive.Roles, RoleBastion); j >= 0 {
			ps.useless(at.item("roles", j), true, "since a bastion runs no containers")
		}
	}
	if s.Proxy != nil {
		ps.matchAll("spec.proxy.except", s.Proxy.Except, proxyExcept)
	}
}

func (ps *Problems) download(at fieldPath, url, sha256 string) {
	ps.webURL(at.child("url"), url)
	ps.match(at.child("sha256"), sha256, checksum)
	if url != "" && sha256 == "" {
		ps.add(at.child("sha256"), "is missing; a url needs its file's checksum, as sha256sum prints it")
	}
}

func (ps *Problems) overrides(s *ClusterSpec) {
	seen, versions := taken{}, map[AssetName]string{}
	for i, o := range s.Assets.Overrides {
		at := specPath.item("assets.overrides", i)
		ps.download(at, o.URL, o.SHA256)
		ps.unique(seen, at, string(o.Name)+" for "+string(o.Architecture))
		ps.useless(at, o.Version == "" && o.URL == "" && o.SHA256 == "", "without version, url or sha256")
		ps.useless(at, o.Name == AssetLazuli && s.Azure == nil, "without azure, since only its machines fetch lazuli")
		if o.Version == "" {
			continue
		}
		ps.useless(at.child("version"), o.Name == AssetKubelet || o.Name == AssetKubeadm || o.Name == AssetKubectl, "on "+string(o.Name)+", which follows kubernetesVersion")
		ps.match(at.child("version"), o.Version, releaseName)
		if earlier, given := versions[o.Name]; given && earlier != o.Version {
			ps.add(at.child("version"), "differs from the %s of another architecture; give both the same", quoted(earlier))
		}
		versions[o.Name] = o.Version
	}
}
