"""The lesson's steps. Each has a text, one control and one picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shredder_core.dashboard import lesson_pictures, lesson_runs
from shredder_core.dashboard.lesson_pictures import Finding
from shredder_core.data import addresses
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request


@dataclass(frozen=True)
class Step:
    """One screen of the lesson."""

    title: str
    text: str
    """In Markdown."""
    requests: Sequence[Request]
    show: Callable[[Sequence[Report]], Finding]
    """Takes the finished runs of `requests`, draws the control and the picture, and returns what they show."""
    credit: str = ""
    """Who made the data, for a step that has no runs."""


STEPS = (
    Step(
        "Activations leak",
        "Your phone should find out whether a handwritten digit is above 5, without telling anyone which digit it is. "
        "It runs the first layers of a neural network, the **edge**, and sends their output to a server, the "
        "**cloud**, which runs the rest. That output is a list of numbers: the **activation**.\n\n"
        "The answer that you want (above 5 or not) is the **public label**, and the digit itself is the **private "
        "label**. An **attacker** is a second network, trained by the cloud to guess the private label or to redraw "
        "the picture. **SSIM** says how alike two pictures are: 1 is identical. Under each picture, badges say whether "
        "the best attacker found the digit and the handwriting **exposed**, **reduced** or **hidden**, or whether the "
        "test was **inconclusive**.",
        [lesson_runs.UNDEFENDED],
        lesson_pictures.show_leak,
    ),
    Step(
        "Random noise costs accuracy",
        "The obvious defence is to add random numbers, **noise**, to the activation before it is sent. **1/SNR** is "
        "the noise's power over the activation's: at 1 they are equally loud, and at 10 the noise is ten times as "
        "loud.\n\nRandom noise hits the useful and the private alike. Turn it up, and watch the **accuracy**: how "
        "often the cloud's answer is right. A coin would get 50%.",
        lesson_runs.RANDOM_NOISE,
        lesson_pictures.show_random_noise,
    ),
    Step(
        "Learned noise does not",
        "Shredder leaves the network as it is and **learns** the noise instead, by the same gradient descent that "
        "trains networks. It finds noise that is loud in directions which the cloud's answer ignores.\n\n"
        "**λ** (lambda) says how much the learning cares for privacy rather than accuracy. Change it: the noise can "
        "be as loud as before, and accuracy hardly moves.",
        [*lesson_runs.RANDOM_NOISE, *lesson_runs.LEARNED_NOISE],
        lesson_pictures.show_learned_noise,
    ),
    Step(
        "Deeper cuts leak less",
        "The **cut** is the place where the edge ends and the cloud begins. Each layer discards some detail that the "
        "answer does not need, so a deeper cut leaks less of the picture, with no noise at all. The price is that "
        "the device does more of the work.\n\nMove the cut, and compare the **reconstructions**, the attacker's "
        "redrawings, with the inputs. Does the digit itself ever disappear?",
        lesson_runs.UNDEFENDED_BY_CUT,
        lesson_pictures.show_cuts,
    ),
    Step(
        "An attacker who retrains wins",
        "Back to the loudest learned noise. The Shredder papers test it against a **frozen** attacker, who learned on "
        "activations without noise and never adapts. A real cloud would be **retrained** on the noisy ones. An "
        "**informed** one also has a copy of the app, and so of all that was learned.\n\nThe weakness is that "
        "learned noise is nearly the same each time. Only its **fresh** part, drawn anew for each **query** "
        "(one input sent), is a secret.",
        lesson_runs.LEARNED_NOISE[-1:],
        lesson_pictures.show_attackers,
    ),
    Step(
        "What helps",
        "Noise helps when all of it is fresh, and when little is sent. A **bottleneck** does both: a small extra "
        "network on the edge squeezes the activation into one number, and adds fresh noise to that.\n\nSuch a "
        "message can hold only so many **bits** (one bit is one yes or no), which limits every attacker, even those "
        "not yet invented. The ten digits below were each sent with new noise. "
        "Orange marks a leak or a wrong answer.",
        [lesson_runs.LEARNED_NOISE[-1], lesson_runs.RANDOM_NOISE[-1], lesson_runs.DEFAULT_BOTTLENECK],
        lesson_pictures.show_defences,
    ),
    Step(
        "What can never be hidden",
        "Whoever learns that the digit is above 5 has ruled out six digits of the ten. The **floor** is how often the "
        "private label can be guessed from the answer alone. To push an attacker below it, you must spoil the answer."
        "\n\nWiden the bottleneck, then close it altogether, and see. One catch remains. A "
        "bottleneck that reaches the floor has worked out the answer on the device, and then the cloud adds nothing.",
        lesson_runs.BOTTLENECKS,
        lesson_pictures.show_floor,
    ),
    Step(
        "When the network is not yours",
        "Often you cannot cut the network at all, because it belongs to a **provider** who only answers queries. "
        "**Cloak** then works on the input. It finds the pixels that the answer does not need, and sends constants in "
        "their place, which are grey below. This provider names the digit.\n\nWithout the provider's weights, you ask "
        "about some public pictures, train a **substitute** network on the answers, and learn the mask against that. "
        "It takes thousands of answers to get a good mask. But the pixels that name a digit also show its handwriting.",
        lesson_runs.CLOAKS,
        lesson_pictures.show_cloak,
    ),
    Step(
        "A mask for each picture",
        "Cloak's mask is the same for every input, which fails when the object moves. This network must mark where a "
        "digit lies among clutter, and **Dice** says how well its mark overlaps the true one.\n\n**U-Noise** trains a "
        "small network to look at each picture, and to put loud noise wherever the answer can bear it. The pixels that "
        "it spares are those that matter. Leave only a fifth of the pixels visible, and compare it with other ways of "
        "choosing them. It explains the answer well, but what it spares is the digit itself.",
        [lesson_runs.U_NOISE],
        lesson_pictures.show_masks,
    ),
    Step(
        "Training leaks too",
        "So far the leak was in a query. A network also remembers what it was **trained** on. We hid secrets of five "
        "random words among presidents' speeches, and trained a model that suggests the next word, as a phone's "
        "keyboard does. Its **perplexity** says how badly it predicts.\n\nIn the **tab attack**, you type a secret's "
        "first word and accept every suggestion. Two of the methods below try to hide who wrote each text. **DP-SGD** "
        "instead limits what any one sentence can teach the model, and adds noise. Try it on the Memorisation page.",
        [],
        lesson_pictures.show_memorisation,
        credit=addresses.CREDIT,
    ),
    Step(
        "Where the cloud still helps",
        "Back to split inference. Digits are so easy that the device hardly needs a cloud. Naming what is in a "
        "photograph is harder. Here is a real network, ResNet-18, which chooses among a thousand things.\n\n"
        "The simplest defence is to **cut deep enough**. Up to layer2, an attacker redraws the scene. One stage later, "
        "ours get only blots, and the cloud still gives answers that the device alone cannot. An attacker with more "
        "photographs might see more, so the badge does not say hidden. Hiding the picture at an *early* cut, with the "
        "cloud still useful, is an open problem. You can look for a defence that does it in Explore.",
        lesson_runs.PHOTOGRAPH_CUTS,
        lesson_pictures.show_photographs,
    ),
)
