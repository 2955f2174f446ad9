// Package e2e tests the command against real Kubernetes servers.
package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

const nodeCount = 5

// raceVariable, when it is 1, has the command built with the race detector.
const raceVariable = "ADDON_MANAGER_TEST_RACE"

var (
	// binary is installed outside the checkout, and always run from there.
	binary string

	sharedOnce    sync.Once
	sharedCluster *cluster.Cluster
	errShared     error
)

func TestMain(m *testing.M) { os.Exit(runTests(m)) }

func runTests(m *testing.M) int {
	install := cluster.Install
	if os.Getenv(raceVariable) == "1" {
		install = cluster.InstallWithRaceDetector
	}
	folder, err := os.MkdirTemp("", "addon-manager-bin-")
	if err == nil {
		defer func() { _ = os.RemoveAll(folder) }()
		binary, err = install(folder)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer func() {
		if sharedCluster != nil {
			sharedCluster.Stop()
		}
	}()
	return m.Run()
}

// shared returns the cluster that most tests use side by side, each with its own set and namespace.
func shared(t *testing.T) *cluster.Cluster {
	t.Helper()
	sharedOnce.Do(func() {
		sharedCluster, errShared = cluster.Start(context.Background(), cluster.Options{Controllers: true, Nodes: nodeCount})
	})
	check(t, errShared)
	return sharedCluster
}

// private starts a cluster for a test that disturbs a whole cluster.
func private(t *testing.T, options cluster.Options) *cluster.Cluster {
	t.Helper()
	c, err := cluster.Start(t.Context(), options)
	check(t, err)
	t.Cleanup(c.Stop)
	return c
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serverMinor(t *testing.T, bin string) int {
	t.Helper()
	out, err := exec.Command(filepath.Join(bin, cluster.APIServer), "--version").Output()
	check(t, err)
	var minor int
	_, err = fmt.Sscanf(string(out), "Kubernetes v1.%d", &minor)
	check(t, err)
	return minor
}
