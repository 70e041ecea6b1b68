package store

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
)

const (
	// The Azure CLI reads the same two.
	keyVariable = "AZURE_STORAGE_KEY"
	sasVariable = "AZURE_STORAGE_SAS_TOKEN"

	lockMetadata = "lazulilock"
	// noRecord is the content of a blob that is there only to carry a lock.
	noRecord = "null\n"
)

// blobs keeps PREFIX/NAME.json for each cluster, with its lock in the blob's metadata.
type blobs struct {
	client *container.Client
	prefix string
}

// openBlobs also returns the location without its signature.
func openBlobs(location string, options Options) (string, shelf, error) {
	const form = "write it like https://ACCOUNT.blob.core.windows.net/CONTAINER, with any prefix after that"
	u, err := url.Parse(location)
	if err != nil || u.User != nil || u.Hostname() == "" {
		return "", nil, errors.New("the state's URL cannot be read; " + form)
	}
	account, _, _ := strings.Cut(strings.ToLower(u.Hostname()), ".")
	root, path := "/", strings.Trim(u.Path, "/")
	shown := u.Scheme + "://" + u.Host + "/" + path
	// An emulator has the account in its path.
	address, err := netip.ParseAddr(u.Hostname())
	if err == nil {
		account, path, _ = strings.Cut(path, "/")
		root += account + "/"
	}
	name, prefix, _ := strings.Cut(path, "/")
	switch {
	case name == "":
		return "", nil, fmt.Errorf("%s names no container; %s", shown, form)
	case u.Scheme != "https" && !address.IsLoopback():
		return "", nil, fmt.Errorf("%s would carry the cluster's keys in the clear; use https", shown)
	case prefix != "":
		prefix += "/"
	}
	client, err := logIn(url.URL{Scheme: u.Scheme, Host: u.Host, Path: root + name, RawQuery: u.RawQuery}, account, options)
	if err != nil {
		return "", nil, fmt.Errorf("logging in to %s: %w", shown, err)
	}
	return shown, blobs{client, prefix}, nil
}

func logIn(u url.URL, account string, options Options) (*container.Client, error) {
	settings := &container.ClientOptions{ClientOptions: options.Azure}
	key, signature := strings.TrimSpace(os.Getenv(keyVariable)), strings.TrimSpace(os.Getenv(sasVariable))
	switch {
	case u.RawQuery != "":
	case options.Credential != nil:
		return container.NewClient(u.String(), options.Credential, settings)
	case signature != "":
		u.RawQuery = strings.TrimPrefix(signature, "?")
	case key != "":
		credential, err := container.NewSharedKeyCredential(account, key)
		if err != nil {
			return nil, fmt.Errorf("%s is not an account's key, which is base64; correct or unset it", keyVariable)
		}
		return container.NewClientWithSharedKeyCredential(u.String(), credential, settings)
	default:
		credential, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: options.Azure})
		if err != nil {
			return nil, err
		}
		return container.NewClient(u.String(), credential, settings)
	}
	return container.NewClientWithNoCredential(u.String(), settings)
}

func (b blobs) load(ctx context.Context, name string) (slot, error) {
	version := blobVersion{client: b.client.NewBlockBlobClient(b.prefix + name + recordSuffix)}
	response, err := version.client.DownloadStream(ctx, nil)
	if bloberror.HasCode(err, bloberror.BlobNotFound) {
		return slot{replace: version.replace}, nil
	}
	if err != nil {
		return slot{}, explainBlob(err)
	}
	defer response.Body.Close()
	if version.content, err = readBounded(response.Body); err != nil {
		return slot{}, err
	}
	version.etag = response.ETag
	current := slot{replace: version.replace}
	if string(version.content) != noRecord {
		current.data = version.content
	}
	for key, value := range response.Metadata {
		if strings.EqualFold(key, lockMetadata) && value != nil {
			if current.lock, err = base64.StdEncoding.DecodeString(*value); err != nil {
				current.lock = []byte(*value)
			}
		}
	}
	return current, nil
}

// blobVersion is a blob as it was read. Without an etag there was none.
type blobVersion struct {
	client  *blockblob.Client
	etag    *azcore.ETag
	content []byte
}

func (v blobVersion) replace(ctx context.Context, data, lock []byte) (err error) {
	unchanged := &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: v.etag}}
	if v.etag == nil {
		unchanged.ModifiedAccessConditions.IfNoneMatch = new(azcore.ETagAny)
	}
	metadata, content := map[string]*string{}, data
	if lock != nil {
		// A header holds only ASCII, and a user's name may be anything.
		metadata[lockMetadata] = new(base64.StdEncoding.EncodeToString(lock))
	}
	if data == nil {
		content = []byte(noRecord)
	}
	switch {
	case data == nil && lock == nil:
		_, err = v.client.Delete(ctx, &blob.DeleteOptions{AccessConditions: unchanged, DeleteSnapshots: new(blob.DeleteSnapshotsOptionTypeInclude)})
	case v.etag != nil && bytes.Equal(content, v.content):
		_, err = v.client.SetMetadata(ctx, metadata, &blob.SetMetadataOptions{AccessConditions: unchanged})
	default:
		_, err = v.client.Upload(ctx, streaming.NopCloser(bytes.NewReader(content)), &blockblob.UploadOptions{
			Metadata: metadata, AccessConditions: unchanged, HTTPHeaders: &blob.HTTPHeaders{BlobContentType: new("application/json")},
		})
	}
	if bloberror.HasCode(err, bloberror.ConditionNotMet, bloberror.BlobAlreadyExists, bloberror.BlobNotFound) {
		return errConflict
	}
	return explainBlob(err)
}

func (b blobs) list(ctx context.Context) ([]string, error) {
	var names []string
	for pager := b.client.NewListBlobsHierarchyPager("/", &container.ListBlobsHierarchyOptions{Prefix: &b.prefix}); pager.More(); {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, explainBlob(err)
		}
		for _, item := range page.Segment.BlobItems {
			name, found := strings.CutSuffix(strings.TrimPrefix(*item.Name, b.prefix), recordSuffix)
			if found && *item.Properties.ContentLength != int64(len(noRecord)) {
				names = append(names, name)
			}
		}
	}
	return names, nil
}

// explainBlob leaves out the request's URL and the answer's body, either of which may hold a signature.
func explainBlob(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("reaching the storage account: %w; check its name and the network", failed.Err)
	}
	refusal, ok := errors.AsType[*azcore.ResponseError](err)
	switch {
	case !ok:
		return err
	case bloberror.HasCode(err, bloberror.ContainerNotFound):
		return errors.New("the container does not exist; check its name, or make it with az storage container create")
	case refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden:
		return fmt.Errorf("the storage account refuses this login (%s); it needs the role Storage Blob Data Contributor, or a current key or signature, and a way through the account's firewall", refusal.ErrorCode)
	}
	return fmt.Errorf("the storage account answered %d %s", refusal.StatusCode, refusal.ErrorCode)
}
