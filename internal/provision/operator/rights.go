package operator

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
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

// lockedOut is the status of a Cluster in whose namespace the operator may not read. A namespace that is
// deleted takes the operator's own RoleBinding with it, and only the right to say so is left.
func lockedOut(o *observed, cause error) *spec.ClusterStatus {
	message := fmt.Sprintf("The operator lacks its rights in this namespace: %v. Upgrade its chart to restore them.", cause)
	if o.deleting() {
		message = fmt.Sprintf("The operator has lost its rights in this namespace, so the cluster keeps running. If the namespace is being deleted, "+
			"copy the Secret %s, with which lazuli cluster delete can destroy the cluster; then remove the finalizers of that Secret and of this object. "+
			"Otherwise upgrade the operator's chart to restore its rights.", o.stateName())
	}
	status := o.cluster.Status.DeepCopy()
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: string(stepReady), Status: metav1.ConditionFalse, Reason: string(reasonForbidden), Message: message,
		ObservedGeneration: o.cluster.Generation, LastTransitionTime: stamp(o.now),
	})
	return status
}

// taken returns a hold if an object of our name is someone else's.
func taken[T any, P pointer[T]](o owner, kind string, object P) *hold {
	if object == nil || o.owns(object) {
		return nil
	}
	return &hold{reasonNameTaken, fmt.Sprintf("The %s %s exists and is not this cluster's, so it is left alone. "+
		"Give the Cluster another name, remove that object, or hand it over with the labels %s.", kind, object.GetName(), o.labels())}
}
