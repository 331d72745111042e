package verdict

import "slices"

// A scoped name lends to Connect's calls as it does to gRPC's. The analysis does not follow
// those, so it says where they are.

const assumesNoConnect = "no hand-written Connect handler serves this name too"

// judgeConnect makes j no better than unknown if Connect serves or calls the method, or if its
// handler may borrow a Connect client's replies.
func (c *checker) judgeConnect(j *Judgement, name string) {
	if len(c.connect.HandWritten) > 0 {
		j.Assumed = append(j.Assumed, assumesNoConnect)
	}
	if j.Verdict == Keeps {
		return
	}
	if registration := c.connect.Served[name]; registration != nil {
		j.Verdict = Unknown
		j.Reason = "Connect serves it, and rebufvet does not read Connect's handlers; test it with rebuftest"
		j.Path = []Step{c.step(registration.Pos(), "registered with Connect")}
		return
	}
	if len(c.connect.Clients) > 0 && slices.Contains(c.connect.Generated, name) {
		j.Verdict = Unknown
		j.Reason = "a Connect client may call it, and rebufvet does not follow those replies; test it with rebuftest"
		j.Path = []Step{c.step(c.connect.Clients[0].Pos(), "a Connect client that borrows is made")}
	}
	for _, method := range c.methods[name] {
		if len(c.connect.Clients) > 0 && c.callsConnect(method.Func) {
			j.Verdict = Unknown
			j.Reason = "it calls a Connect client, whose replies rebufvet does not follow; test it with rebuftest"
			j.Path = []Step{c.step(c.connect.Clients[0].Pos(), "a Connect client that borrows is made")}
		}
	}
}

func (c *checker) checkConnect() {
	for _, call := range c.connect.HandWritten {
		c.addUnchecked(call, "a Connect handler was not read", "test its procedure with rebuftest before you scope it")
	}
	for _, call := range c.connect.Clients {
		c.addUnchecked(call, "a Connect client's replies were not followed", "test its callers with rebuftest")
	}
}
