package schedule

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// job is a task as its caller knows it.
type job struct {
	task    *Task[*job]
	n       int
	key, id string
	phase   string // "", then the step or call that came last
	granted time.Duration
	ended   bool
}

func (j *job) String() string {
	return fmt.Sprintf("#%d(key %q, ID %q, %s)", j.n, j.key, j.id, j.phase)
}

// model is a caller that keeps a plain list of its jobs, and judges each step by the rules.
type model struct {
	s      *Scheduler[*job]
	now    time.Duration
	jobs   []*job
	stored map[string]bool
}

func (m *model) in(phases ...string) (jobs []*job) {
	for _, j := range m.jobs {
		if !j.ended && slices.Contains(phases, j.phase) {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

func (m *model) holders(id string) []*job {
	holding := m.in("claim", "granted", "start", "accepted", "failed", "give back")
	return slices.DeleteFunc(holding, func(j *job) bool { return id == "" || j.id != id || j.task.Repeat() })
}

// judge returns the rule that a step breaks.
func (m *model) judge(action Action, j *job) error {
	switch want := map[Action]string{Claim: "", Drop: "", Start: "granted", GiveBack: "granted"}[action]; {
	case j.ended || j.phase != want:
		return fmt.Errorf("%v is not ready for that", j)
	case action == Claim && !j.task.Repeat() && len(m.holders(j.id)) > 0:
		return fmt.Errorf("%v is claimed beside %v", j, m.holders(j.id))
	case action == Drop && (!m.stored[j.id] || m.s.options.RunCopies):
		return fmt.Errorf("%v is lost", j)
	case action == GiveBack && m.now-j.granted < longestIdleLease:
		return fmt.Errorf("%v is given back early", j)
	case action != Start:
		return nil
	case len(m.in("start")) >= m.s.options.Slots:
		return fmt.Errorf("%v has no slot", j)
	}
	for _, other := range m.jobs {
		if j.key == "" || other.key != j.key || other.ended || other.phase == "accepted" {
			continue
		}
		isCopy := other.phase == "" && !m.s.options.RunCopies &&
			slices.ContainsFunc(m.holders(other.id), func(h *job) bool { return h.phase == "accepted" })
		if other.phase == "start" || other.n < j.n && !isCopy {
			return fmt.Errorf("%v does not wait for %v", j, other)
		}
	}
	return nil
}

func (m *model) carryOut(t *rapid.T) {
	for step, ok := m.s.Next(m.now); ok; step, ok = m.s.Next(m.now) {
		j := step.Task.Value
		if err := m.judge(step.Action, j); err != nil {
			t.Fatalf("action %d: %v", step.Action, err)
		}
		j.phase, j.ended = map[Action]string{Claim: "claim", Start: "start", GiveBack: "give back"}[step.Action], step.Action == Drop
	}
}

func (m *model) add(key, id string) *job {
	j := &job{n: len(m.jobs), key: key, id: id}
	j.task, m.jobs = m.s.Add(j, key, id), append(m.jobs, j)
	return j
}

// discard gives up every third job, unless it has begun.
func (m *model) discard(remainder int) {
	unwanted := func(j *job) bool { return j.n%3 == remainder }
	m.s.Discard(unwanted)
	for _, j := range m.in("") {
		j.ended = unwanted(j)
	}
}

// advance takes a job through the next of the caller's duties.
func (m *model) advance(j *job, well bool) {
	switch {
	case j.phase == "claim" && m.stored[j.id] && !m.s.options.RunCopies, j.phase == "accepted" && well:
		m.stored[j.id], j.ended = j.id != "", true
		m.s.Remove(j.task, true)
	case j.phase == "claim" && well:
		j.phase, j.granted = "granted", m.now
		m.s.Granted(j.task, m.now)
	case j.phase == "start":
		j.phase = map[bool]string{true: "accepted", false: "failed"}[well]
		m.s.Returned(j.task, well, m.now)
	case j.phase == "failed" && well: // a dead letter
		j.ended = true
		m.s.Remove(j.task, false)
	case j.phase == "rest":
		j.phase = ""
		m.s.Retry(j.task)
	default:
		j.phase = "rest"
		m.s.Rest(j.task)
	}
}

var callersMove = []string{"claim", "start", "accepted", "failed", "give back", "rest"}

// Work fails, is refused after it was accepted, and meets its copies, at random. Then one key goes on
// failing, and all else must finish.
func TestEveryStepKeepsTheRulesAndAFailingKeyHoldsBackNoOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		options := Options{Slots: rapid.IntRange(1, 4).Draw(t, "slots"), RunCopies: rapid.Bool().Draw(t, "run copies")}
		m := &model{s: New[*job](options), stored: map[string]bool{}}
		m.s.pace = rapid.SampledFrom([]time.Duration{0, horizon / 2, 2 * horizon}).Draw(t, "pace")
		for range rapid.IntRange(50, 300).Draw(t, "moves") {
			switch move, open := rapid.IntRange(0, 9).Draw(t, "move"), m.in(callersMove...); {
			case move == 0:
				m.now += rapid.SampledFrom([]time.Duration{time.Millisecond, horizon, longestIdleLease}).Draw(t, "time")
				m.s.Tick(m.now)
			case move == 1 && rapid.IntRange(0, 4).Draw(t, "revocation") == 0:
				m.discard(rapid.IntRange(0, 2).Draw(t, "partition"))
			case move <= 3 || len(open) == 0:
				id := fmt.Sprint(len(m.jobs) - rapid.IntRange(0, 4).Draw(t, "copy of"))
				m.add(rapid.SampledFrom([]string{"", "a", "a", "b", "bad"}).Draw(t, "key"), rapid.SampledFrom([]string{id, id, ""}).Draw(t, "ID"))
			default:
				m.advance(open[rapid.IntRange(0, len(open)-1).Draw(t, "job")], rapid.IntRange(0, 3).Draw(t, "luck") > 0)
			}
			m.carryOut(t)
		}

		finish := func(failing string) {
			for range 20 * len(m.jobs) {
				open := slices.DeleteFunc(m.in(callersMove...), func(j *job) bool { return j.key == failing && j.phase == "rest" })
				if len(open) == 0 {
					m.now += longestIdleLease
					m.s.Tick(m.now)
				} else {
					m.advance(open[0], open[0].key != failing || open[0].phase == "claim")
				}
				m.carryOut(t)
			}
			if i := slices.IndexFunc(m.jobs, func(j *job) bool { return !j.ended && j.key != failing }); i >= 0 {
				t.Fatalf("%v never ends", m.jobs[i])
			}
		}
		finish("bad")
		finish("none")
		if s := m.s; len(s.lanes)+len(s.originals)+len(s.unstarted)+len(s.toClaim)+len(s.toStart)+s.stalled+s.running > 0 {
			t.Fatalf("something is left: %+v", s)
		}
	})
}

func TestTheModelRejectsWrongSteps(t *testing.T) {
	for name, c := range map[string]struct {
		first, second job
		action        Action
	}{
		"too many":       {job{phase: "start"}, job{phase: "granted"}, Start},
		"out of order":   {job{key: "a", phase: "rest"}, job{key: "a", phase: "granted"}, Start},
		"without lease":  {job{}, job{phase: "claim"}, Start},
		"claimed twice":  {job{id: "x", phase: "accepted"}, job{id: "x"}, Claim},
		"dropped early":  {job{id: "x", phase: "accepted"}, job{id: "x"}, Drop},
		"released early": {job{}, job{phase: "granted"}, GiveBack},
	} {
		m := &model{s: New[*job](Options{Slots: 1})}
		m.add(c.first.key, c.first.id).phase = c.first.phase
		second := m.add(c.second.key, c.second.id)
		if second.phase = c.second.phase; m.judge(c.action, second) == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}
