package lease

import (
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
)

var (
	home      = store.Home{Namespace: "kube-system", Set: "default"}
	quiet     = slog.New(slog.DiscardHandler)
	resource  = coordinationv1.Resource("leases")
	forbidden = apierrors.NewForbidden(resource, "", errors.New("no role"))
	internal  = apierrors.NewInternalError(errors.New("etcd is down"))
)

// fakeServer serves one Lease from memory, so that testing/synctest can fake the time.
type fakeServer struct {
	name   string
	client *kube.Client

	mu      sync.Mutex
	lease   *coordinationv1.Lease
	version int
	failure *apierrors.StatusError
	watches []*io.PipeWriter
}

func newServer(t *testing.T, name string) *fakeServer {
	s := &fakeServer{name: name}
	var err error
	s.client, err = kube.New(&rest.Config{Host: "http://localhost", Transport: s}, nil, 4, quiet)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *fakeServer) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	reply := httptest.NewRecorder()
	reply.Header().Set("Content-Type", "application/json")
	if request.URL.Query().Has("watch") {
		events, sender := io.Pipe()
		s.watches = append(s.watches, sender)
		go func() {
			<-request.Context().Done()
			sender.CloseWithError(request.Context().Err())
		}()
		response := reply.Result()
		response.Body = events
		return response, nil
	}
	if failure := s.serve(json.NewEncoder(reply), request); failure != nil {
		status := failure.Status()
		status.APIVersion, status.Kind = "v1", "Status"
		reply.WriteHeader(int(status.Code))
		_ = json.NewEncoder(reply).Encode(status)
	}
	return reply.Result(), nil
}

func (s *fakeServer) serve(reply *json.Encoder, request *http.Request) *apierrors.StatusError {
	switch {
	case s.failure != nil:
		return s.failure
	case request.Method == http.MethodGet && strings.HasSuffix(request.URL.Path, "/leases"):
		list := coordinationv1.LeaseList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(s.version)}}
		if s.lease != nil {
			list.Items = append(list.Items, *s.lease)
		}
		_ = reply.Encode(list)
		return nil
	case request.Method == http.MethodPost:
		if s.lease != nil {
			return apierrors.NewAlreadyExists(resource, s.name)
		}
	case s.lease == nil || !strings.HasSuffix(request.URL.Path, "/"+s.name):
		return apierrors.NewNotFound(resource, s.name)
	}
	if request.Method != http.MethodGet {
		if failure := s.write(request); failure != nil {
			return failure
		}
	}
	_ = reply.Encode(s.lease)
	return nil
}

func (s *fakeServer) write(request *http.Request) *apierrors.StatusError {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	next := &coordinationv1.Lease{}
	if request.Method == http.MethodPatch {
		next = s.lease.DeepCopy()
		err = json.Unmarshal(body, next)
	} else {
		// The typed client may send protobuf.
		_, _, err = scheme.Codecs.UniversalDeserializer().Decode(body, nil, next)
	}
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	if s.lease != nil && next.ResourceVersion != s.lease.ResourceVersion {
		return apierrors.NewConflict(resource, s.name, errors.New("it has changed"))
	}
	s.store(next.Spec)
	return nil
}

func (s *fakeServer) store(spec coordinationv1.LeaseSpec) {
	s.version++
	s.lease = &coordinationv1.Lease{
		TypeMeta:   metav1.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"},
		ObjectMeta: metav1.ObjectMeta{Namespace: home.Namespace, Name: s.name, UID: "uid", ResourceVersion: strconv.Itoa(s.version)},
		Spec:       spec,
	}
	data, _ := json.Marshal(s.lease)
	for _, sender := range s.watches {
		_, _ = io.WriteString(sender, `{"type":"MODIFIED","object":`+string(data)+"}")
	}
}

// give hands the Lease to a holder who never renews it.
func (s *fakeServer) give(holder string, seconds int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store(coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: &seconds, RenewTime: new(metav1.NowMicro())})
}

func (s *fakeServer) fail(failure *apierrors.StatusError) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = failure
}

func (s *fakeServer) wantHolder(t *testing.T, want string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if got := *s.lease.Spec.HolderIdentity; got != want {
		t.Errorf("the holder is %q, want %q", got, want)
	}
}

// advance moves the fake clock, which takes no real time.
func advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
