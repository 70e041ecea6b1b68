package spec

// The kinds.
const (
	KindCluster       = "Cluster"
	KindInstanceGroup = "InstanceGroup"
)

// AddGroups appends copies of InstanceGroup objects to the cluster's own groups, or on an error none of them.
func (c *Cluster) AddGroups(groups ...InstanceGroup) error {
	var problems Problems
	merged := c.DeepCopy()
	for _, group := range groups {
		first := len(problems)
		if owner := group.Spec.Cluster; owner != "" && owner != c.Name {
			problems.add("spec.cluster", "is %s, but the Cluster is %s; correct it, or leave this group out", quoted(owner), quoted(c.Name))
		}
		if merged.Group(group.Name) != nil {
			problems.add("metadata.name", "the cluster already has a group %s; rename one of them", quoted(group.Name))
		}
		for i := range problems[first:] {
			problems[first+i].Object = KindInstanceGroup + " " + group.Name
		}
		merged.Spec.InstanceGroups = append(merged.Spec.InstanceGroups, Group{Name: group.Name, GroupSpec: *group.Spec.GroupSpec.DeepCopy()})
	}
	if len(problems) == 0 {
		c.Spec.InstanceGroups = merged.Spec.InstanceGroups
	}
	return problems.orNil()
}
