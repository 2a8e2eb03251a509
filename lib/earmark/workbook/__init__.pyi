from .display import format_code as format_code
from .display import play_audio as play_audio
from .display import show_markdown as show_markdown
from .labeling import show_labeling_widget as show_labeling_widget
from .session import open_run as open_run
from .slider import show_slider as show_slider
