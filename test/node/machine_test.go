//go:build node

// Package node tests the image under a real kubelet. It needs root, containerd, runc and the CNI plugins.
package node

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/addonmanager/addon-manager/test/internal/cluster"
)

// insideVariable holds the folder of the images, once the test runs in its private namespaces.
const insideVariable = "ADDON_MANAGER_TEST_NODE_IMAGES"

// isolate makes the namespaces a machine of their own, with no route out. Whatever the kubelet
// and containerd write outside their folders goes to a copy or to memory.
const isolate = `
mount --make-rprivate / && mount --make-rshared /
cp -a /etc "$SCRATCH/etc" && mount --bind "$SCRATCH/etc" /etc
rm -rf /etc/kubernetes /etc/cni && mkdir -p /etc/kubernetes/manifests /etc/cni/net.d
for folder in /run /var/log /var/lib; do mount -t tmpfs tmpfs $folder; done
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
	copy="$SCRATCH/$(basename $setting)"
	[ -e /proc/sys/$setting ] || continue
	cat /proc/sys/$setting > "$copy" && mount --bind "$copy" /proc/sys/$setting
done
hostname master
ip link set lo up
ip link add node0 type veth peer name node1
ip address add 10.200.0.1/24 dev node0
ip link set node0 up && ip link set node1 up
exec "$@"
`

const containerdConfig = `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "sleeper:latest"
  restrict_oom_score_adj = true
  disable_apparmor = true
  [plugins."io.containerd.grpc.v1.cri".containerd]
    snapshotter = "native"
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "/usr/lib/cni"
`

const networkConfig = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.201.0.0/24"}}]}`

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 127.0.0.1
staticPodPath: /etc/kubernetes/manifests
volumePluginDir: /var/lib/kubelet/volume-plugins
resolvConf: ""
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
failCgroupV1: false
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%}
fileCheckFrequency: 2s
nodeStatusUpdateFrequency: 2s
`

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func output(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, out)
	}
	return string(out)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(text), 0o600))
}

// hostState is what the test must leave as it found it.
func hostState(t *testing.T) string {
	t.Helper()
	mounts, err := os.ReadFile("/proc/self/mounts")
	check(t, err)
	state := string(mounts) + output(t, "", "ip", "-brief", "link")
	names, _ := filepath.Glob("/proc/[0-9]*/comm")
	for _, path := range names {
		name, _ := os.ReadFile(path)
		for _, ours := range []string{"containerd", "kubelet", "sleeper"} {
			if strings.HasPrefix(string(name), ours) {
				state += path + " " + string(name)
			}
		}
	}
	return state
}

// runInside runs the calling test again as the first process of private namespaces, all of
// which end with it.
func runInside(t *testing.T, images string) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Fatal("this test needs root")
	}
	bin, err := cluster.Binaries()
	check(t, err)
	if _, err := os.Stat(filepath.Join(bin, "kubelet")); err != nil {
		t.Fatalf("this test needs a kubelet: install micromamba, or set %s: %v", cluster.BinVariable, err)
	}
	// The containers' control groups are the one thing that no namespace takes away.
	const groups = "/sys/fs/cgroup/{,*/}k8s.io"
	earlier := output(t, "", "bash", "-c", "ls -d "+groups+"/*/ 2>/dev/null; true")
	defer func() {
		for group := range strings.Lines(output(t, "", "bash", "-c", "ls -d "+groups+"/*/ 2>/dev/null; true")) {
			if !strings.Contains(earlier, group) {
				_ = os.Remove(strings.TrimSpace(group))
			}
		}
	}()
	before, scratch := hostState(t), t.TempDir()
	inside := exec.Command("unshare", "--mount", "--pid", "--net", "--uts", "--ipc", "--fork", "--mount-proc", "--kill-child",
		"sh", "-ec", isolate, "sh", os.Args[0], "-test.v", "-test.timeout=15m", "-test.run=^"+t.Name()+"$")
	inside.Env = append(os.Environ(), insideVariable+"="+images, "SCRATCH="+scratch, "TMPDIR="+scratch, cluster.BinVariable+"="+bin)
	inside.SysProcAttr = cluster.Detached()
	out, err := inside.CombinedOutput()
	t.Logf("inside the namespaces:\n%s", out)
	check(t, err)
	if after := hostState(t); after != before {
		t.Fatalf("the host has changed from\n%s\nto\n%s", before, after)
	}
}

// background starts a server that lives as long as the namespaces.
func background(t *testing.T, name string, args ...string) {
	t.Helper()
	log, err := os.Create(filepath.Join("/var/log", filepath.Base(name)+".log"))
	check(t, err)
	cmd := exec.Command(name, args...)
	cmd.Stdout, cmd.Stderr = log, log
	check(t, cmd.Start())
	t.Cleanup(func() {
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			fmt.Printf("%s:\n%s\n", name, text[max(0, len(text)-5000):])
		}
	})
}
