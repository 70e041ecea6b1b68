package etcd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Member is one member of etcd.
type Member struct {
	ID uint64 `json:"-"`
	// Name is empty until it has started once.
	Name    string `json:"name"`
	Address string `json:"address"`
	Learner bool   `json:"learner,omitempty"`
	// Healthy says that it votes, and answered a read that needs a quorum.
	Healthy bool `json:"healthy"`
}

func (m Member) String() string { return cmp.Or(m.Name, m.Address) }

// Members is all members of one cluster.
type Members []Member

// Find returns the member that has the address, or else the name.
func (ms Members) Find(name, address string) (Member, bool) {
	i := slices.IndexFunc(ms, func(m Member) bool { return address != "" && m.Address == address })
	if i < 0 {
		i = slices.IndexFunc(ms, func(m Member) bool { return name != "" && m.Name == name })
	}
	if i < 0 {
		return Member{}, false
	}
	return ms[i], true
}

// Unhealthy names the members that do not work.
func (ms Members) Unhealthy() []string {
	var names []string
	for _, m := range ms {
		if !m.Healthy {
			names = append(names, m.String())
		}
	}
	return names
}

// CanLose returns an error unless the others would have a quorum without this member.
func (ms Members) CanLose(leaving Member) error {
	rest := slices.DeleteFunc(slices.Clone(ms), func(m Member) bool { return m.ID == leaving.ID || m.Learner })
	down := rest.Unhealthy()
	switch {
	case len(rest) == 0:
		return fmt.Errorf("%s is etcd's only member; add another first", leaving)
	case len(rest)-len(down) <= len(rest)/2:
		return fmt.Errorf("etcd would have no quorum without %s, as %s does not answer; repair or remove that first", leaving, strings.Join(down, " and "))
	}
	return nil
}
