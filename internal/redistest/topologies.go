package redistest

import (
	"fmt"
	"net"
	"strings"
	"testing"
)

// Sentinel is a master, its replica, and one sentinel that watches them.
type Sentinel struct {
	// URL is the set-up as `store redis` takes it, without credentials.
	URL                      string
	Master, Replica, Watcher *Server

	watcherConfig string
	watcherArgs   []string
}

// StartSentinel returns once the sentinel could fail over. The passwords may
// be empty, and tls nil.
func StartSentinel(t testing.TB, tls *TLS, dataPassword, sentinelPassword string) *Sentinel {
	t.Helper()
	args := []string{"--requirepass", dataPassword, "--masterauth", dataPassword, "--repl-diskless-sync-delay", "0"}
	s := &Sentinel{Master: start(t, tls, "", args)}
	host, port := s.Master.hostPort()
	s.Replica = start(t, tls, "replicaof "+host+" "+port, args)
	s.Replica.awaitReply("master_link_status:up", "info", "replication")
	s.watcherConfig = fmt.Sprintf("sentinel monitor main %s %s 1\n", host, port) +
		"sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 5000\n"
	if dataPassword != "" {
		s.watcherConfig += fmt.Sprintf("sentinel auth-pass main %q\n", dataPassword)
	}
	s.watcherArgs = []string{"--requirepass", sentinelPassword, "--sentinel"}
	s.Watcher = s.AddWatcher()
	s.URL = strings.Replace(s.Watcher.URL, "://", "+sentinel://", 1) + "?master_name=main"
	return s
}

// AddWatcher starts another sentinel, which URL does not name.
func (s *Sentinel) AddWatcher() *Server {
	watcher := start(s.Master.t, s.Master.tls, s.watcherConfig, s.watcherArgs)
	watcher.awaitReply("master-link-status:ok", "sentinel", "replicas", "main")
	return watcher
}

// Cluster is three masters that share the slots.
type Cluster struct {
	// URL is the set-up as `store redis` takes it, without credentials.
	URL     string
	Masters []*Server

	args []string
}

const clusterConfig = "cluster-enabled yes\ncluster-announce-ip 127.0.0.1\nrepl-diskless-sync-delay 0"

// StartCluster returns once every slot is served. tls may be nil.
func StartCluster(t testing.TB, tls *TLS, extraArgs ...string) *Cluster {
	t.Helper()
	const masters, slots = 3, 16384
	c := &Cluster{args: extraArgs}
	for i := range masters {
		node := start(t, tls, clusterConfig, extraArgs)
		node.Do("cluster", "addslotsrange", i*slots/masters, (i+1)*slots/masters-1)
		node.Do("cluster", "set-config-epoch", i+1)
		for _, earlier := range c.Masters {
			host, port := earlier.hostPort()
			node.Do("cluster", "meet", host, port, earlier.busPort)
		}
		c.Masters = append(c.Masters, node)
	}
	for _, node := range c.Masters {
		node.awaitReply("cluster_state:ok", "cluster", "info")
	}
	c.URL = strings.Replace(c.Masters[0].URL, "://", "+cluster://", 1) + "?addr=" + c.Masters[1].Addr
	return c
}

// AddReplica starts a replica of master, and returns once it could take over.
func (c *Cluster) AddReplica(master *Server) *Server {
	replica := start(master.t, master.tls, clusterConfig, c.args)
	for _, node := range c.Masters {
		host, port := node.hostPort()
		replica.Do("cluster", "meet", host, port, node.busPort)
	}
	id := fmt.Sprint(master.Do("cluster", "myid"))
	replica.awaitReply(id, "cluster", "nodes")
	replica.Do("cluster", "replicate", id)
	replica.awaitReply("master_link_status:up", "info", "replication")
	for _, node := range c.Masters {
		node.awaitReply(replica.Addr, "cluster", "replicas", id)
	}
	return replica
}

func (s *Server) hostPort() (host, port string) {
	host, port, err := net.SplitHostPort(s.Addr)
	s.check(err)
	return host, port
}

func (s *Server) awaitReply(want string, command ...any) {
	s.t.Helper()
	Await(s.t, want, func() bool { return strings.Contains(fmt.Sprint(s.Do(command...)), want) })
}
