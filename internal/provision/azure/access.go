package azure

import (
	"cmp"
	"context"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/authorization/armauthorization/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/msi/armmsi"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/storage/armstorage/v2"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

func (s *session) ensureIdentities(ctx context.Context) (err error) {
	if s.controlPlanes, err = s.ensureIdentity(ctx, spec.RoleControlPlane); err != nil {
		return err
	}
	// Once made, the workers' stays: users give it roles, and older machines have it.
	s.kept.add(s.identityID(spec.RoleWorker))
	if slices.ContainsFunc(s.cluster.GroupsOf(spec.RoleWorker), s.needsIdentity) {
		s.workers, err = s.ensureIdentity(ctx, spec.RoleWorker)
	}
	return err
}

func (s *session) ensureIdentity(ctx context.Context, role spec.Role) (principal, error) {
	made, err := ensure(ctx, s, goal[armmsi.Identity]{id: s.identityID(role), plan: s.planIdentity})
	if err != nil {
		return principal{}, err
	}
	p := arm.Or(made.Properties)
	id, idErr := s.known(p.PrincipalID)
	clientID, clientErr := s.known(p.ClientID)
	return principal{id, clientID, arm.Value(p.TenantID)}, cmp.Or(idErr, clientErr)
}

func (s *session) ensureRoles(ctx context.Context) error {
	err := reach(ctx, s, goal[armauthorization.RoleDefinition]{id: s.roleID(s.groupID()), note: "the controller's", plan: func(have *armauthorization.RoleDefinition) (*armauthorization.RoleDefinition, error) {
		return s.planRole(have, s.controllerScopes(s.attached.routeTable))
	}})
	if err != nil {
		return err
	}
	return each(ctx, s, s.grants(s.attached.routeTable), func(ctx context.Context, g grant) error {
		assignment := s.assignment(g, s.controlPlanes.id)
		if err := s.claim(ctx, assignment.id); err != nil {
			return err
		}
		return reach(ctx, s, assignment)
	})
}

func (s *session) ensureStorageAccount(ctx context.Context) error {
	account, err := ensure(ctx, s, goal[armstorage.Account]{
		id: s.storageAccountID(), note: "for the control planes' settings", plan: s.planStorageAccount, patch: true,
		send: func(_ context.Context, have *resource[armstorage.Account], planned *armstorage.Account) (*armstorage.Account, error) {
			if have != nil {
				// Most of what a read shows cannot be sent.
				planned = &armstorage.Account{Properties: s.storageAccount().Properties}
			}
			return planned, nil
		},
	})
	if err != nil {
		return err
	}
	s.blobEndpoint, err = s.known(arm.Or(arm.Or(account.Properties).PrimaryEndpoints).Blob)
	return err
}
