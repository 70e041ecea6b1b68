package spec

// Validate reports every mistake in a defaulted cluster.
func (c *Cluster) Validate() error {
	var problems Problems
	if len(c.GroupsOf(RoleControlPlane)) == 0 {
		problems.add(groupsPath, "has no control plane; add a group with role: ControlPlane")
	}
	return problems.orNil()
}
