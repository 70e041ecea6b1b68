package azure

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/storage/armstorage/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/identity"
	"github.com/lazuli-k8s/lazuli/internal/provision/join"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/pkg/retry"
)

func (s *session) containerURL() string {
	if s.blobEndpoint == notYetKnown {
		return "https://" + notYetKnown + "/" + bundleContainer
	}
	return strings.TrimSuffix(s.blobEndpoint, "/") + "/" + bundleContainer
}

// prepareMachines works out each group's custom data, and the controller's config.
func (s *session) prepareMachines(ctx context.Context) (err error) {
	if s.authorities, err = s.run.Authorities(ctx); err != nil {
		return err
	}
	if s.cloudConfig, err = s.controllerConfig(s.client.login, s.controlPlanes, s.attached.routeTable); err != nil {
		return err
	}
	s.inputs = map[string]machineInputs{}
	for i := range s.cluster.Spec.InstanceGroups {
		group := &s.cluster.Spec.InstanceGroups[i]
		sources := join.Sources{
			Authority: s.authorities.Kubernetes.Cert, JoinAddress: s.internalAddress,
			BundleURL: s.containerURL() + "/" + bundleBlob, ClientID: s.controlPlanes.clientID,
		}
		if sources.LazuliURL, sources.LazuliSHA256, err = s.run.Assets.Locate(ctx, s.cluster, spec.AssetLazuli, group.Machines.Architecture); err != nil {
			return fmt.Errorf("group %s: %w", group.Name, err)
		}
		boot, err := join.NewBoot(s.cluster, group, sources)
		if err != nil {
			return fmt.Errorf("group %s: %w", group.Name, err)
		}
		data, err := join.CustomData(boot, group.Machines.UserData)
		if err != nil {
			return err
		}
		s.inputs[group.Name] = machineInputs{boot.Fingerprint, data}
	}
	return nil
}

func (s *session) bundle() (*join.Bundle, error) {
	b := &join.Bundle{
		Cluster: s.cluster, Authorities: s.authorities, APIAddress: s.internalAddress, SANs: union([]string{s.internalAddress, s.apiAddress()}),
		Cloud:   identity.Cloud{ResourceManager: s.client.cloud.ResourceManager, Audience: s.client.cloud.Audience},
		Founder: arm.Or(s.founder).name,
	}
	for i := range s.cluster.Spec.InstanceGroups {
		group := &s.cluster.Spec.InstanceGroups[i]
		entry := join.Group{Name: group.Name}
		switch {
		case group.Role == spec.RoleControlPlane:
			entry.CloudConfig = s.cloudConfig
		case s.needsIdentity(group):
			var err error
			if entry.CloudConfig, err = s.loginConfig(s.client.login, s.workers).under(nil); err != nil {
				return nil, err
			}
		}
		if group.Role == spec.RoleWorker {
			entry.ScaleSetID = s.scaleSetID(group)
		} else {
			for _, name := range union(s.possibleNames(group, s.inventory, s.recall().VMs)) {
				entry.VMIDs = append(entry.VMIDs, s.id(virtualMachines, name))
			}
		}
		b.Groups = append(b.Groups, entry)
	}
	return b, nil
}

// publishBundle writes the blob that control planes read. No diff is shown, since it holds keys.
func (s *session) publishBundle(ctx context.Context) error {
	bundle, err := s.bundle()
	if err != nil {
		return err
	}
	change := report.Change{Where: where, What: "write the control planes' settings to " + describe(s.storageAccountID())}
	if s.founder != nil {
		change.What += ", with " + s.founder.name + " as the founder"
	}
	if s.blobEndpoint == notYetKnown {
		s.log.Change(change)
		_, err := bundle.Encode(nil)
		return err
	}
	box, err := s.openContainer(ctx)
	if err == nil {
		err = persist(ctx, func() error { return s.writeBundle(ctx, box, bundle, change) })
	}
	if answer, ok := retry.AsError(err); ok {
		err = answer
	}
	if err != nil {
		return fmt.Errorf("cannot %s: %w", change.What, err)
	}
	return nil
}

func (s *session) writeBundle(ctx context.Context, box *container.Client, bundle *join.Bundle, change report.Change) error {
	target := box.NewBlockBlobClient(bundleBlob)
	var present []byte
	condition := &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}
	read, readErr := target.DownloadStream(ctx, nil)
	if readErr == nil {
		defer read.Body.Close()
		present, readErr = io.ReadAll(read.Body)
		condition = &blob.ModifiedAccessConditions{IfMatch: read.ETag}
	}
	if readErr != nil && !bloberror.HasCode(readErr, bloberror.BlobNotFound, bloberror.ContainerNotFound) {
		return readErr
	}
	content, err := bundle.Encode(present)
	if err != nil || bytes.Equal(content, present) {
		return err
	}
	if !s.dry {
		s.log.Step(where, "%s", change.What)
		if bloberror.HasCode(readErr, bloberror.ContainerNotFound) {
			if _, err := box.Create(ctx, nil); err != nil && !bloberror.HasCode(err, bloberror.ContainerAlreadyExists) {
				return err
			}
		}
		options := &blockblob.UploadOptions{AccessConditions: &blob.AccessConditions{ModifiedAccessConditions: condition}}
		if _, err := target.Upload(ctx, streaming.NopCloser(bytes.NewReader(content)), options); err != nil {
			return err
		}
	}
	s.log.Change(change)
	return nil
}

// openContainer uses the account's key, since even an owner has no right to blobs, and a new right takes minutes.
func (s *session) openContainer(ctx context.Context) (*container.Client, error) {
	keys, err := fetch[armstorage.AccountListKeysResult](ctx, s.client, http.MethodPost, s.client.address(s.storageAccountID()+"/listKeys", storageAccounts.version))
	if err != nil {
		return nil, err
	}
	if len(keys.Keys) == 0 {
		return nil, errEmptyAnswer
	}
	credential, err := container.NewSharedKeyCredential(arm.Name(s.storageAccountID()), arm.Value(arm.Or(keys.Keys[0]).Value))
	if err != nil {
		return nil, err
	}
	return container.NewClientWithSharedKeyCredential(s.containerURL(), credential, &container.ClientOptions{ClientOptions: policy.ClientOptions{Transport: s.client.transport}})
}
