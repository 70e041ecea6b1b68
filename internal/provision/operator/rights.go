package operator

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// grantRights lets the Jobs use their own state, and nothing else. The kubelet hands them the keys that the spec refers to.
func (d *decider) grantRights(s step) *hold {
	if h := first(taken(d.owner, "ServiceAccount", d.account), taken(d.owner, "Role", d.role), taken(d.owner, "RoleBinding", d.binding)); h != nil {
		return h
	}
	name, before := d.accountName(), len(d.writes)
	rules := []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{d.stateName()}, Verbs: []string{"get", "update"}}}
	binding := &rbacv1.RoleBinding{
		ObjectMeta: d.meta(name),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: d.Namespace, Name: name}},
	}
	if d.account == nil {
		d.write(s, create, &corev1.ServiceAccount{ObjectMeta: d.meta(name)})
	}
	switch {
	case d.role == nil:
		d.write(s, create, &rbacv1.Role{ObjectMeta: d.meta(name), Rules: rules})
	case !equality.Semantic.DeepEqual(d.role.Rules, rules):
		role := d.role.DeepCopy()
		role.Rules = rules
		d.write(s, update, role)
	}
	switch {
	case d.binding == nil:
		d.write(s, create, binding)
	case d.binding.RoleRef != binding.RoleRef || !equality.Semantic.DeepEqual(d.binding.Subjects, binding.Subjects):
		// A binding's role cannot be edited.
		d.write(s, remove, d.binding)
		d.write(s, create, binding)
	}
	if d.cluster.Spec.Paused && len(d.writes) > before {
		d.writes = d.writes[:before]
		return paused
	}
	return nil
}

// taken returns a hold if an object of our name is someone else's.
func taken[T any, P pointer[T]](o owner, kind string, object P) *hold {
	if object == nil || o.owns(object) {
		return nil
	}
	return &hold{reasonNameTaken, fmt.Sprintf("The %s %s exists and is not this cluster's, so it is left alone. "+
		"Give the Cluster another name, remove that object, or hand it over with the labels %s.", kind, object.GetName(), o.labels())}
}
