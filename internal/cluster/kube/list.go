package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
)

const (
	pageSize     = 500
	watchTimeout = 15 * time.Minute
)

// Query selects objects on the server. An empty namespace is all of them.
type Query struct {
	Resource  catalog.Resource
	Namespace string
	Name      string
	Labels    string
	// Fields is a field selector. It is not combined with Name.
	Fields string
}

// QueryFor selects one object.
func QueryFor(r catalog.Resource, namespace, name string) Query {
	return Query{Resource: r, Namespace: namespace, Name: name}
}

func (c *Client) selecting(q Query) *rest.Request {
	request := c.request(http.MethodGet, q.Resource, q.Namespace, "")
	if q.Labels != "" {
		request = request.Param("labelSelector", q.Labels)
	}
	if q.Name != "" {
		q.Fields = "metadata.name=" + fields.EscapeValue(q.Name)
	}
	if q.Fields != "" {
		request = request.Param("fieldSelector", q.Fields)
	}
	return request
}

// List returns every page or an error, never a part, and the version to watch from.
func (c *Client) List(ctx context.Context, q Query) ([]*object.Object, string, error) {
	return c.list(ctx, q, "application/json")
}

// ListMetadata is List without specs or data.
func (c *Client) ListMetadata(ctx context.Context, q Query) ([]*object.Object, error) {
	objects, _, err := c.list(ctx, q, "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json")
	return objects, err
}

func (c *Client) list(ctx context.Context, q Query, accept string) ([]*object.Object, string, error) {
	// A kind's deprecation is news only when a manifest uses it.
	ctx = context.WithValue(ctx, noWarnings{}, true)
	var objects []*object.Object
	for next := ""; ; {
		request := c.selecting(q).SetHeader("Accept", accept).Param("limit", strconv.Itoa(pageSize))
		if next != "" {
			request = request.Param("continue", next)
		}
		data, err := c.send(ctx, q.Resource, request)
		if err != nil {
			return nil, "", err
		}
		var page struct {
			Metadata metav1.ListMeta   `json:"metadata"`
			Items    []json.RawMessage `json:"items"`
		}
		if object.Unmarshal(data, &page) != nil || len(data) == 0 {
			return nil, "", fmt.Errorf("the server sent a list of %s that cannot be read", q.Resource.Plural)
		}
		for _, item := range page.Items {
			o, err := decode(q.Resource, item)
			if err != nil {
				return nil, "", err
			}
			objects = append(objects, o)
		}
		if next = page.Metadata.Continue; next == "" {
			return objects, page.Metadata.ResourceVersion, nil
		}
	}
}

// Watch hands over each event after a version, bookmarks included. It returns nil when the
// server ends the watch in good order.
func (c *Client) Watch(ctx context.Context, q Query, since string, handle func(watch.EventType, *object.Object)) error {
	timeout := watchTimeout + rand.N(watchTimeout)
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, noWarnings{}, true), timeout+time.Minute)
	defer cancel()
	stream, err := c.selecting(q).Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", since).Param("timeoutSeconds", strconv.Itoa(int(timeout.Seconds()))).Stream(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	for events := json.NewDecoder(stream); ; {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		if err := events.Decode(&event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if event.Type == watch.Error {
			var failure apierrors.StatusError
			_ = json.Unmarshal(event.Object, &failure.ErrStatus)
			return &failure
		}
		o, err := decode(q.Resource, event.Object)
		if err != nil {
			return err
		}
		handle(event.Type, o)
	}
}
