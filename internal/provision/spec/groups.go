package spec

import (
	"strconv"
	"strings"
)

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
		found := c.checkOwner(&group)
		if merged.Group(group.Name) != nil {
			found.add("metadata.name", "the cluster already has a group %s; rename one of them", quoted(group.Name))
		}
		for _, p := range found {
			p.Object = groupObject(group.Name)
			problems = append(problems, p)
		}
		merged.addGroup(&group)
	}
	if len(problems) == 0 {
		c.Spec.InstanceGroups = merged.Spec.InstanceGroups
	}
	return problems.orNil()
}

func (c *Cluster) checkOwner(group *InstanceGroup) (problems Problems) {
	if owner := group.Spec.Cluster; owner != "" && owner != c.Name {
		problems.add("spec.cluster", "is %s, but the Cluster is %s; correct it, or leave this group out", quoted(owner), quoted(c.Name))
	}
	return problems
}

func (c *Cluster) addGroup(group *InstanceGroup) {
	c.Spec.InstanceGroups = append(c.Spec.InstanceGroups, Group{Name: group.Name, GroupSpec: *group.Spec.GroupSpec.DeepCopy()})
}

func groupObject(name string) string { return KindInstanceGroup + " " + quoted(name) }

// inGroup splits spec.instanceGroups[2].role into 2 and ".role".
func (p fieldPath) inGroup() (index int, rest string, found bool) {
	number, rest, _ := strings.Cut(strings.TrimPrefix(string(p), string(groupsPath)+"["), "]")
	index, err := strconv.Atoi(number)
	return index, rest, err == nil
}
