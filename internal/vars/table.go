package vars

import (
	"math"
	"net/netip"
	"time"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30
)

// table has a row for each field of Settings. Nothing changes it.
var table = []*Var{
	{
		Name: "spin", Default: "100us", Category: "waiting",
		Scope: Local, Binding: BindRank, Verbosity: UserBasic,
		Description: "How long a waiting rank polls before it sleeps, while that has lately ended such waits. Longer answers messages " +
			"sooner; shorter leaves more CPU to the rest of the program. 0 never polls.",
		field: duration(func(s *Settings) *time.Duration { return &s.Spin }, 0),
	},
	{
		Name: "handoff_delay", Default: "1ms", Category: "waiting",
		Scope: Local, Binding: BindRank, Verbosity: TunerDetail,
		Description: "How long a rank may be away from Troupe before the dispatcher runs its mailbox. Shorter advances " +
			"nonblocking work sooner; longer wakes fewer goroutines.",
		field: duration(func(s *Settings) *time.Duration { return &s.HandOff }, 0),
	},
	{
		Name: "credit", Default: "1MiB", Category: "messages",
		Scope: ReadOnly, Shared: true, Binding: BindRank, Verbosity: TunerBasic,
		Description: "Bytes that one sender may have waiting unreceived at one receiver. More lets senders run further " +
			"ahead; less bounds memory more tightly.",
		field: size(func(s *Settings) *int { return &s.Credit }, 16*kib, gib),
	},
	{
		Name: "eager_limit", Default: "8KiB", Category: "messages",
		Scope: Local, Binding: BindRank, Verbosity: TunerBasic,
		Description: "Largest message sent within a process without waiting for its receiver. Higher frees senders sooner, " +
			"at the price of a second copy.",
		field: size(func(s *Settings) *int { return &s.EagerLimit }, 4*kib, mib),
	},
	{
		Name: "shm_eager_limit", Default: "32KiB", Category: "messages",
		Scope: Local, Binding: BindRank, Verbosity: TunerBasic,
		Description: "Largest message sent through shared memory without waiting for its receiver. Higher saves a round " +
			"trip, but costs a copy and uses up credit.",
		field: size(func(s *Settings) *int { return &s.ShmEagerLimit }, 4*kib, mib),
	},
	{
		Name: "stream_eager_limit", Default: "128KiB", Category: "messages",
		Scope: Local, Binding: BindRank, Verbosity: TunerBasic,
		Description: "Largest message sent over a network without waiting for its receiver. Higher saves a round trip, but " +
			"costs a copy and uses up credit.",
		field: size(func(s *Settings) *int { return &s.StreamEagerLimit }, 4*kib, mib),
	},
	{
		Name: "copy_chunk", Default: "64KiB", Category: "messages",
		Scope: Local, Binding: BindRank, Verbosity: TunerDetail,
		Description: "Piece of a large message within a process that either side copies at a time. Smaller shares the work " +
			"more evenly; larger synchronises less often.",
		field: size(func(s *Settings) *int { return &s.CopyChunk }, 1, gib),
	},
	{
		Name: "max_value", Default: "256MiB", Category: "messages",
		Scope: Local, Binding: BindRank, Verbosity: UserDetail,
		Description: "Largest encoded value that may be sent or received. Higher admits larger values; lower limits what a " +
			"peer can make this rank allocate.",
		field: size(func(s *Settings) *int { return &s.MaxValue }, 1, math.MaxInt),
	},
	{
		Name: "fields", Default: "strict", Category: "messages",
		Scope: Local, Binding: BindRank, Verbosity: UserDetail,
		Description: "Whether a received value's structs must have just the receiver's fields. With lenient, unknown fields are " +
			"skipped and missing ones stay zero, so that builds can differ, but a value of a wrong type may then pass.",
		field: enum(func(s *Settings) *string { return &s.Fields }, "strict", "lenient"),
	},
	{
		Name: "shm_ring", Default: "1MiB", Category: "shared-memory",
		Scope: ReadOnly, Binding: BindRank, Verbosity: TunerBasic,
		Description: "Size of each ring in shared memory, a power of two. Larger stalls senders less; smaller stays in " +
			"cache and fits more links under shm_limit.",
		field: size(func(s *Settings) *int { return &s.ShmRing }, 64*kib, 64*mib, powerOfTwo),
	},
	{
		Name: "shm_limit", Default: "1GiB", Category: "shared-memory",
		Scope: ReadOnly, Binding: BindRank, Verbosity: UserDetail,
		Description: "Shared memory that one process may create. Links that don't fit use TCP, so a lower limit trades " +
			"speed for memory.",
		field: size(func(s *Settings) *int { return &s.ShmLimit }, 0, math.MaxInt),
	},
	{
		Name: "shm_pull", Default: "auto", Category: "shared-memory",
		Scope: ReadOnly, Binding: BindRank, Verbosity: TunerDetail,
		Description: "Whether a receiver reads a large message straight from the sending process, where the kernel allows " +
			"it. That saves a copy, but through the ring two CPUs share the work, so auto reads only from a sender " +
			"that sleeps or lacks a CPU, and never under a seccomp filter, which may kill for that system call.",
		field: enum(func(s *Settings) *string { return &s.ShmPull }, "auto", "on", "off"),
	},
	{
		Name: "shm_pull_min", Default: "32KiB", Category: "shared-memory",
		Scope: Local, Binding: BindRank, Verbosity: TunerDetail,
		Description: "Shortest message that a receiver reads straight from the sending process. Shorter ones go through the " +
			"ring, which copies twice but makes no system call.",
		field: size(func(s *Settings) *int { return &s.ShmPullMin }, 1, math.MaxInt),
	},
	{
		Name: "shm_uncached", Default: "auto", Category: "shared-memory",
		Scope: ReadOnly, Binding: BindRank, Verbosity: TunerDetail,
		Description: "Whether pieces of 8 KiB or more are written to shared memory past the caches, on amd64. That is much " +
			"faster between cores that share no cache, and slower between those that do, so auto keeps timing both ways.",
		field: enum(func(s *Settings) *string { return &s.ShmUncached }, "auto", "on", "off"),
	},
	{
		Name: "direct_max_ranks", Default: "64", Category: "collectives",
		Scope: ReadOnly, Shared: true, Binding: BindRank, Verbosity: TunerBasic,
		Description: "Most ranks for which a collective reads the members' buffers directly. That saves copies, but each " +
			"rank's work grows with their number. 0 turns it off.",
		field: count(func(s *Settings) *int { return &s.DirectMaxRanks }, 0, math.MaxInt32),
	},
	{
		Name: "direct_chunk", Default: "256KiB", Category: "collectives",
		Scope: ReadOnly, Shared: true, Binding: BindRank, Verbosity: TunerDetail,
		Description: "Piece of a buffer that a direct collective handles at a time, a multiple of 64. Smaller stays in " +
			"cache and notices cancellation sooner; larger synchronises less often. Among processes each rank has room for " +
			"four in shared memory, which all its communicators share.",
		field: size(func(s *Settings) *int { return &s.DirectChunk }, 64, gib, multipleOf(64)),
	},
	{
		Name: "segment", Default: "128KiB", Category: "collectives",
		Scope: AllEqual, Shared: true, Binding: BindRank, Verbosity: TunerBasic,
		Description: "Piece into which a pipelined collective cuts its buffer. Smaller fills the pipeline sooner; larger " +
			"sends fewer messages.",
		field: size(func(s *Settings) *int { return &s.Segment }, 1, gib),
	},
	{
		Name: "latency_bytes", Default: "25000", Category: "collectives",
		Scope: AllEqual, Shared: true, Binding: BindRank, Verbosity: TunerBasic,
		Description: "Bytes that a link could carry in the time it takes to start one message. Higher favours algorithms " +
			"with few steps; lower favours those that move few bytes.",
		field: size(func(s *Settings) *int { return &s.LatencyBytes }, 0, gib),
	},
	{
		Name: "pedantic", Default: "false", Category: "collectives",
		Scope: AllEqual, Shared: true, Binding: BindRank, Verbosity: UserBasic,
		Description: "Whether each collective adds a round that compares the ranks' arguments. Every rank then hears of a " +
			"mismatch, and every call takes longer.",
		field: boolean(func(s *Settings) *bool { return &s.Pedantic }),
	},
	{
		Name: "key_expiry", Default: "1m", Category: "collectives",
		Scope: Local, Binding: BindRank, Verbosity: UserDetail,
		Description: "How long messages are kept for a keyed collective that this rank has not called. Longer tolerates " +
			"later callers; shorter frees what abandoned keys leave sooner.",
		field: duration(func(s *Settings) *time.Duration { return &s.KeyExpiry }, time.Millisecond),
	},
	{
		Name: "tuning_file", Default: "", Category: "collectives",
		Scope: ReadOnly, Binding: BindRank, Verbosity: TunerBasic,
		Description: "File from troupe tune that chooses algorithms by measurement. It suits the machines it was made on; " +
			"without one, a cost model chooses. All processes must load the same contents.",
		field: text(func(s *Settings) *string { return &s.TuningFile }),
	},
	{
		Name: "netmod", Default: "", Category: "plugins",
		Scope: ReadOnly, Binding: BindRank, Verbosity: UserBasic,
		Description: "Transport to force for every pair of ranks: a built-in name, or a plugin's name or path. When empty or auto, " +
			"each pair takes the fastest that both ends have. All processes must name the same one.",
		field: text(func(s *Settings) *string { return &s.Netmod }),
	},
	{
		Name: "publishers", Default: "", Category: "plugins",
		Scope: ReadOnly, Binding: BindRank, Verbosity: UserBasic,
		Description: "Plugins that publish fault events, by name or path, separated by commas. Each runs as a process of " +
			"its own.",
		field: list(func(s *Settings) *[]string { return &s.Publishers }),
	},
	{
		Name: "plugin_path", Default: "", Category: "plugins",
		Scope: ReadOnly, Binding: BindRank, Verbosity: UserDetail,
		Description: "Directories to search for plugins, separated as in PATH. Whoever can write to them can run code as " +
			"this program.",
		field: text(func(s *Settings) *string { return &s.PluginPath }),
	},
	{
		Name: "plugin_sha256", Default: "", Category: "plugins",
		Scope: ReadOnly, Binding: BindRank, Verbosity: UserDetail,
		Description: "Checksums that plugins must have, as NAME=SUM separated by commas. A changed executable is refused, " +
			"so an upgrade needs a new sum.",
		field: checksums(func(s *Settings) *map[string][32]byte { return &s.PluginSHA256 }),
	},
	{
		Name: "peer_timeout", Default: "10s", Category: "network",
		Scope: ReadOnly, Shared: true, Binding: BindRank, Verbosity: UserBasic,
		Description: "Silence that another process may keep before it can be expelled, for good. The verdict comes within twice " +
			"this. Shorter recovers sooner; longer rides out pauses and brief outages.",
		field: duration(func(s *Settings) *time.Duration { return &s.PeerTimeout }, time.Millisecond),
	},
	{
		Name: "agree_timeout", Default: "0s", Category: "network",
		Scope: ReadOnly, Shared: true, Binding: BindRank, Verbosity: UserBasic,
		Description: "How long a rank may keep most of the others waiting in Agree, Shrink or the end of an attempt of Retry " +
			"before it is expelled. Shorter leaves a hung rank behind sooner; longer spares a slow one. 0 turns it off.",
		field: duration(func(s *Settings) *time.Duration { return &s.AgreeTimeout }, 0),
	},
	{
		Name: "watch_all", Default: "32", Category: "network",
		Scope: ReadOnly, Binding: BindRank, Verbosity: TunerDetail,
		Description: "Most processes in a job for which each watches all the others from the start. In a larger job a " +
			"process watches three or four and they relay the news, which saves connections.",
		field: count(func(s *Settings) *int { return &s.WatchAll }, 0, math.MaxInt32),
	},
	{
		Name: "lifeline", Default: "confirm", Category: "network",
		Scope: ReadOnly, Binding: BindRank, Verbosity: UserDetail,
		Description: "What it proves when a process on another host closes its lifeline and then refuses connections. Behind a " +
			"proxy, which can fake both, set suspect: a death then needs a quorum and most of peer_timeout.",
		field: enum(func(s *Settings) *string { return &s.Lifeline }, "confirm", "suspect"),
	},
	{
		Name: "start_timeout", Default: "1m", Category: "network",
		Scope: ReadOnly, Binding: BindRank, Verbosity: UserBasic,
		Description: "How long a job's processes wait for each other at the start. Longer allows for slow scheduling; " +
			"shorter reports a missing one sooner.",
		field: duration(func(s *Settings) *time.Duration { return &s.StartTimeout }, time.Millisecond),
	},
	{
		Name: "ip", Default: "", Category: "network",
		Scope: ReadOnly, Binding: BindRank, Verbosity: UserDetail,
		Description: "Address to advertise to other hosts. When empty, it is the one that reaches the rendezvous, which " +
			"may not be on the fastest network. Behind one-to-one NAT, give the public one.",
		field: address(func(s *Settings) *netip.Addr { return &s.IP }),
	},
	{
		Name: "ports", Default: "", Category: "network",
		Scope: ReadOnly, Binding: BindRank, Verbosity: UserDetail,
		Description: "Range of ports to listen on, such as 7401-7420, for a firewall's sake. A host needs one for each process, " +
			"netmod plugin and open port. When empty, the kernel chooses.",
		field: portRange(func(s *Settings) *Ports { return &s.Ports }),
	},
	{
		Name: "encrypt", Default: "on", Category: "network",
		Scope: ReadOnly, Shared: true, Binding: BindRank, Verbosity: UserBasic,
		Description: "Whether connections are encrypted, unless they are on loopback. Turning it off speeds up long messages, " +
			"and lets whoever is on the network read and alter them.",
		field: enum(func(s *Settings) *string { return &s.Encrypt }, "on", "off"),
	},
	{
		Name: "tls_dir", Default: "", Category: "network",
		Scope: ReadOnly, Binding: BindRank, Verbosity: UserDetail,
		Description: "Directory holding ca.crt, tls.crt and tls.key, read again for each connection. Every connection is " +
			"then encrypted, on loopback too, and both ends need the authority's certificate as well as the secret.",
		field: text(func(s *Settings) *string { return &s.TLSDir }),
	},
	{
		Name: "slow_call", Default: "30s", Category: "diagnostics",
		Scope: Local, Binding: BindRank, Verbosity: UserDetail,
		Description: "How long a call may wait before the log says what it is waiting for. Once this is set, the reports " +
			"go to standard error even if log is off. Shorter shows a hang sooner, but also reports honest waits. 0 turns it off.",
		field: duration(func(s *Settings) *time.Duration { return &s.SlowCall }, 0).
			noting(func(s *Settings) { s.slowCallIsSet = true }),
	},
	{
		Name: "count_messages", Default: "0", Category: "diagnostics",
		Scope: Local, Binding: BindRank, Verbosity: TunerDetail,
		Description: "Rows of message counts by peer and tag that a rank keeps. They show who talks to whom, for some " +
			"memory and a look-up per message. 0 keeps none.",
		field: count(func(s *Settings) *int { return &s.CountMessages }, 0, math.MaxInt32),
	},
	{
		Name: "log", Default: "off", Category: "diagnostics",
		Scope: ReadOnly, Binding: BindRank, Verbosity: UserBasic,
		Description: "Least severe level logged to standard error. Lower levels explain more, and debug slows the ranks.",
		field:       enum(func(s *Settings) *string { return &s.LogLevel }, "off", "error", "warn", "info", "debug"),
	},
}
